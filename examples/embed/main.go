// Command embed runs a job from a Go program: go run ./examples/embed bin/gorun examples/train.py
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"gorun/launch"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: embed GORUN PROGRAM [ARG...]")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	result, err := launch.Run(ctx, launch.Job{Driver: os.Args[1], Command: os.Args[2:], NumProc: 2, Timeout: time.Hour})
	stop()
	if err != nil {
		log.Fatal(err)
	}
	if result.Cause != nil {
		fmt.Printf("failed (%s): %s\n", result.Cause.Kind, result.Cause.Message)
	}
	os.Exit(result.ExitCode)
}
