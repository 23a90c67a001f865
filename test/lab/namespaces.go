//go:build cluster

package lab

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const namespaceKinds = unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWPID

// The main thread cannot be thrown away, so enter must never be scheduled on it.
func init() { runtime.LockOSThread() }

// namespaces is a set of new namespaces, held open by their PID 1.
type namespaces struct {
	pidfd int
	close func() // kills every process inside, and waits until they are gone
}

func newNamespaces() (*namespaces, error) {
	ns := new(namespaces)
	// PID 1 reaps orphans by ignoring SIGCHLD. It ends when its stdin does, so also when the test is killed.
	first := exec.Command("sh", "-c", "mount -t proc proc /proc && echo && exec env --ignore-signal=CHLD cat")
	first.Dir, first.Env, first.Stderr = "/", []string{"PATH=" + systemPath}, os.Stderr
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   namespaceKinds &^ unix.CLONE_NEWNS,
		Unshareflags: unix.CLONE_NEWNS, // this way Go also makes the mounts private
		Setsid:       true,
		PidFD:        &ns.pidfd,
	}
	if _, err := first.StdinPipe(); err != nil {
		return nil, err
	}
	ready, err := first.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := first.Start(); err != nil {
		return nil, fmt.Errorf("making namespaces: %w", err)
	}
	ns.close = sync.OnceFunc(func() {
		_ = first.Process.Kill()
		_ = first.Wait()
		_ = unix.Close(ns.pidfd)
		ns.pidfd = -1
	})
	if _, err := io.ReadFull(ready, make([]byte, 1)); err != nil {
		ns.close()
		return nil, fmt.Errorf("starting PID 1 of new namespaces: %w", err)
	}
	return ns, nil
}

func (ns *namespaces) closed() bool { return ns.pidfd < 0 }

// enter calls f on a thread that has joined the namespaces.
func (ns *namespaces) enter(f func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		err := unix.Unshare(unix.CLONE_FS)
		if err == nil {
			err = os.NewSyscallError("setns", unix.Setns(ns.pidfd, namespaceKinds))
		}
		if err == nil {
			err = f()
		}
		result <- err
	}()
	return <-result
}
