//go:build linux

package driver

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"gorun/internal/bootstrap"
	"gorun/internal/environ"
	"gorun/internal/proc"
	"gorun/internal/protocol"
	"gorun/internal/rundir"
)

const (
	// dirVariable leads a job's processes to their driver's folder, and so also marks them as its own.
	dirVariable        = "GORUN_DRIVER_DIR"
	socketName         = "driver"
	listenerDescriptor = 3
)

// Guard is the remote command. It starts the driver of that name, and if the driver is killed,
// ends what it leaves. Run again, it relays to the driver that is already there.
func Guard(name string) (int, error) {
	dir, err := rundir.Create(name)
	if errors.Is(err, fs.ErrExist) {
		return 0, Relay(name)
	}
	if err != nil {
		return 0, errors.Join(err, protocol.Announce(os.Stdout, protocol.SaysError, err))
	}
	defer rundir.Remove(dir)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, socketName)})
	if err != nil {
		return 0, err
	}
	listener.SetUnlinkOnClose(false)
	socket, err := listener.File()
	if err != nil {
		return 0, err
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE) // the connection may go; the job stays
	return proc.Guard(proc.Command{
		Path: self, Args: []string{os.Args[0], protocol.DriverCommand, name},
		Env:   environ.Parse(os.Environ(), []string{dirVariable + "=" + dir}).List(),
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr, socket},
		Attr:  &syscall.SysProcAttr{Setsid: true},
	}, func(driver int) {
		closeAll[io.Closer](listener, socket, os.Stdin)
		bootstrap.Prune(self)
		go enforceLease(driver, dir)
	}, syscall.SIGTERM, syscall.SIGINT)
}

// leaseFile tells the guard the job's lease and grace.
const leaseFile = "lease"

// enforceLease stops the ranks of a driver that is itself stopped, and so cannot. The launcher
// starts the next attempt on the understanding that a silent host's ranks are dead by then.
func enforceLease(driver int, dir string) {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGCHLD)
	staysStopped := func(limit time.Duration) bool {
		for timeout := time.After(limit); proc.Paused(driver); {
			select {
			case <-changes:
			case <-timeout:
				return true
			}
		}
		return false
	}
	for range changes {
		var lease, grace time.Duration
		terms, _ := os.ReadFile(filepath.Join(dir, leaseFile))
		if _, err := fmt.Sscan(string(terms), &lease, &grace); err != nil || !staysStopped(lease) {
			continue
		}
		for _, child := range proc.Children(driver) {
			proc.Interrupt(child, syscall.SIGTERM)
		}
		if staysStopped(grace) {
			proc.Send([]int{driver}, syscall.SIGKILL)
		}
	}
}

// Relay joins stdin and stdout to a running driver. If there is none to reach, it ends the processes
// that still bear its mark: the guard may have been killed with it, or its folder removed under it.
func Relay(name string) error {
	for _, dir := range rundir.Find(name) {
		conn, err := dialDriver(dir)
		if err == nil {
			go func() {
				_, _ = io.Copy(conn, os.Stdin)
				_ = conn.CloseWrite()
			}()
			_, err = io.Copy(os.Stdout, conn)
			return err
		}
		if !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, syscall.ENOENT) {
			return err
		}
		rundir.Remove(dir)
	}
	killMarked(rundir.Places(name)...)
	return protocol.Announce(os.Stdout, protocol.SaysGone, name)
}

func killMarked(dirs ...string) {
	proc.KillAll(func() []int { return proc.Marked(dirVariable, dirs) })
}

func dialDriver(dir string) (*net.UnixConn, error) {
	return net.DialUnix("unix", nil, &net.UnixAddr{Name: filepath.Join(dir, socketName)})
}
