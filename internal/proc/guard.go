//go:build linux

package proc

import (
	"os"
	"os/signal"
	"syscall"
)

// Guard runs one child as an init process would: it passes signals on, reaps orphans, and when the
// child ends, however it does, kills all that is left. It returns the child's exit code.
// started is called once the child runs, and must not block.
func Guard(c Command, started func(pid int), signals ...os.Signal) (int, error) {
	reaper, err := NewReaper()
	if err != nil {
		return 0, err
	}
	incoming := make(chan os.Signal, 8)
	for _, s := range signals {
		if !signal.Ignored(s) {
			signal.Notify(incoming, s)
		}
	}
	exited := make(chan syscall.WaitStatus, 1)
	pid, err := reaper.Spawn(c, func(status syscall.WaitStatus) { exited <- status })
	if err != nil {
		return 0, err
	}
	started(pid)
	for {
		select {
		case s := <-incoming:
			_ = syscall.Kill(pid, s.(syscall.Signal))
		case status := <-exited:
			KillAll(Descendants)
			return ExitCode(status), nil
		}
	}
}
