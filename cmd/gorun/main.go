// Command gorun launches distributed training: gorun -np 8 -H hosts train.py
package main

import (
	"os"

	"gorun/internal/console"
	"gorun/internal/fault"
)

func main() { os.Exit(run(os.Args[1:])) }

// run returns the exit status. An error that names none is a wrong command line or file.
func run(args []string) int {
	status, handled, err := runHelper(args)
	fallback := fault.Launcher
	if !handled {
		fallback = fault.Usage
		status, err = runCommand(args)
	}
	if err != nil {
		console.PrintError(os.Stderr, err)
		return fault.StatusOf(err, fallback)
	}
	return status
}
