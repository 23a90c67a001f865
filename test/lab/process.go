//go:build cluster

package lab

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Process is a command on a host, in a session of its own.
// A failed test logs the output of gorun, of servers, and of commands that went wrong.
type Process struct {
	Cmd *exec.Cmd // may be changed before Start

	host           *Host
	line           string
	stdout, stderr buffer
	done           chan struct{}
	report         string // gorun only
	server         bool
	suspect        bool
}

// Command prepares a command that starts in the cluster's Dir, with the host's environment.
func (h *Host) Command(argv ...string) *Process {
	p := &Process{host: h, line: h.Name + "$ " + strings.Join(argv, " "), done: make(chan struct{})}
	p.Cmd = exec.Command("/usr/bin/env", argv...) // env searches the host's PATH, where exec would search the test's
	p.Cmd.Dir, p.Cmd.Env = h.c.Dir, slices.Clone(h.env)
	p.Cmd.Stdout, p.Cmd.Stderr = &p.stdout, &p.stderr
	p.Cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.Cmd.WaitDelay = 10 * time.Second // an orphan may hold the output open
	return p
}

// Sh runs a script that must succeed, and returns its stdout without the white space around it.
func (h *Host) Sh(script string) string {
	h.c.t.Helper()
	return strings.TrimSpace(h.Command("sh", "-ec", script).Run(0).Stdout())
}

// Serve starts a server. Processes of that name do not count as leftovers.
func (h *Host) Serve(argv ...string) *Process {
	h.c.t.Helper()
	h.services = append(h.services, filepath.Base(argv[0]))
	p := h.Command(argv...)
	p.server = true
	return p.Start()
}

// Env adds NAME=VALUE pairs to the command's environment.
func (p *Process) Env(variables ...string) *Process {
	p.Cmd.Env = append(p.Cmd.Env, variables...)
	return p
}

// AsGuest makes the command run as Guest.
func (p *Process) AsGuest() *Process {
	p.Cmd.SysProcAttr.Credential = &syscall.Credential{Uid: guestID, Gid: guestID}
	return p.Env("USER="+Guest, "HOME=/home/"+Guest)
}

// Under puts a wrapper, such as nohup, in front of the command.
func (p *Process) Under(wrapper ...string) *Process {
	p.Cmd.Args = slices.Insert(p.Cmd.Args, 1, wrapper...)
	return p
}

// Start starts the command.
func (p *Process) Start() *Process {
	t := p.host.c.t
	t.Helper()
	p.host.Do(p.Cmd.Start)
	go func() {
		_ = p.Cmd.Wait()
		close(p.done)
	}()
	t.Cleanup(func() {
		switch {
		case !t.Failed():
		case p.server:
			t.Logf("%s\n%s", p.line, tail(p.Stderr(), 400))
		case p.report != "" || p.suspect || p.Running():
			t.Logf("%s\n--- stdout\n%s--- stderr\n%s", p.line, tail(p.Stdout(), 1000), tail(p.Stderr(), 4000))
		}
	})
	return p
}

// Run is Start and Expect.
func (p *Process) Run(status int) *Process {
	p.host.c.t.Helper()
	return p.Start().Expect(status)
}

// Wait waits for the command and returns its status as a shell would: 128 + N after signal N.
func (p *Process) Wait() int {
	p.host.c.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.host.c.t.Fatalf("still running after %v: %s", Patience, p.line)
	}
	return shellStatus(p.Cmd.ProcessState)
}

// Expect waits for the command, which must end with this status.
func (p *Process) Expect(status int) *Process {
	p.host.c.t.Helper()
	if got := p.Wait(); got != status {
		p.suspect = true
		p.host.c.t.Fatalf("status %d, want %d: %s", got, status, p.line)
	}
	return p
}

// Running reports whether the command has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Signal signals the command alone, as kill does.
func (p *Process) Signal(signal syscall.Signal) {
	p.host.c.t.Helper()
	p.host.c.must(p.Cmd.Process.Signal(signal))
}

// SignalGroup signals the command's process group, as a terminal does.
func (p *Process) SignalGroup(signal syscall.Signal) {
	p.host.c.t.Helper()
	p.host.c.must(syscall.Kill(-p.Cmd.Process.Pid, signal))
}

// Stdout returns the output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the error output so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// AwaitStdout waits until stdout holds the text at least count times.
func (p *Process) AwaitStdout(text string, count int) *Process {
	p.host.c.t.Helper()
	return p.await(&p.stdout, text, count)
}

// AwaitStderr waits until stderr holds the text at least count times.
func (p *Process) AwaitStderr(text string, count int) *Process {
	p.host.c.t.Helper()
	return p.await(&p.stderr, text, count)
}

func (p *Process) await(output *buffer, text string, count int) *Process {
	p.host.c.t.Helper()
	seen := func() int { return strings.Count(output.String(), text) }
	Within(Patience, func() bool { return !p.Running() || seen() >= count })
	if seen() < count {
		p.suspect = true
		p.host.c.t.Fatalf("saw %q %d times, want %d (still running: %t): %s", text, seen(), count, p.Running(), p.line)
	}
	return p
}

func tail(output string, limit int) string {
	if len(output) > limit {
		output = "..." + output[len(output)-limit:]
	}
	return strings.ToValidUTF8(output, "?")
}

// A buffer can be read while it is written.
type buffer struct {
	mu    sync.Mutex
	bytes bytes.Buffer
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes.Write(data)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes.String()
}
