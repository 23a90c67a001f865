package remote

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gorun/internal/sshtest"
)

// patience is far more than any step needs, even on an overloaded machine.
const patience = time.Minute

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A site is an ssh user with servers to log in to.
type site struct {
	*sshtest.Client
	t       *testing.T
	options Options
}

func newSite(t *testing.T) *site {
	client := must(sshtest.NewClient(t.TempDir()))
	return &site{client, t, Options{ConfigFile: client.Config, ConnectTimeout: patience}}
}

// host starts a server on which $NAME is name.
func (s *site) host(name string, o sshtest.Options) *sshtest.Server {
	o.Home, o.Env = s.t.TempDir(), []string{"NAME=" + name}
	server := must(s.AddHost(name, o))
	s.t.Cleanup(server.Close)
	return server
}

func (s *site) configure(format string, args ...any) {
	check(s.Configure(fmt.Sprintf(format, args...)))
}

func (s *site) dialer() *Dialer { return newTestDialer(s.t, s.options) }

func newTestDialer(t *testing.T, o Options) *Dialer {
	d := NewDialer(o)
	t.Cleanup(func() { check(d.Close()) })
	return d
}

// output runs script, and returns what it prints or, if that is nothing, why.
func output(t *testing.T, d *Dialer, target Target, script string) (string, error) {
	stream, err := d.Start(t.Context(), target, script)
	if err != nil {
		return "", err
	}
	defer func() { _ = stream.Close() }()
	if out, _ := io.ReadAll(stream); len(out) > 0 {
		return strings.TrimSuffix(string(out), "\n"), nil
	}
	return "", stream.Err()
}

func wantReached(t *testing.T, d *Dialer, name string) {
	t.Helper()
	if got, err := output(t, d, Target{Name: name}, "echo $NAME"); got != name {
		t.Errorf("%s: got %q, %v", name, got, err)
	}
}

type verdict bool

const retry, final verdict = true, false

// wantFailure checks that the host cannot be reached, and the words of the error and its hint.
func wantFailure(t *testing.T, d *Dialer, name string, want verdict, phrases ...string) {
	t.Helper()
	out, err := output(t, d, Target{Name: name}, "echo reached")
	f, ok := errors.AsType[*failure](err)
	if !ok || verdict(Retryable(err)) != want {
		t.Fatalf("%s: got %q, %v, retryable %v", name, out, err, Retryable(err))
	}
	for _, phrase := range phrases {
		if !strings.Contains(f.Error()+" "+f.Hint(), phrase) {
			t.Errorf("%s: %q with hint %q lacks %q", name, f, f.Hint(), phrase)
		}
	}
}

// listener accepts connections on loopback and hands them to serve.
func listener(t *testing.T, serve func(net.Conn)) (port int) {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer func() { _ = conn.Close() }()
				serve(conn)
			}()
		}
	}()
	return l.Addr().(*net.TCPAddr).Port
}

func silence(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }

// program writes a shell script into a folder that it puts first on PATH.
func program(t *testing.T, name, script string) string {
	path := filepath.Join(t.TempDir(), name)
	check(os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	t.Setenv("PATH", filepath.Dir(path)+":"+os.Getenv("PATH"))
	return path
}

// withAndWithoutSSH runs test as this machine is, and as one with no ssh client.
func withAndWithoutSSH(t *testing.T, test func(*testing.T)) {
	t.Run("as installed", test)
	t.Run("no ssh client", func(t *testing.T) {
		t.Setenv("PATH", t.TempDir())
		test(t)
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}
