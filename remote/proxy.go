package remote

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// proxyConn is a ProxyCommand's stdin and stdout, in the shape that the ssh library wants.
type proxyConn struct {
	*Stream
	process *process
}

func startProxy(command string) (net.Conn, error) {
	p, err := startProcess(OpenSSH, []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh"), "-c", "exec " + command}, func() {})
	if err != nil {
		return nil, err
	}
	return &proxyConn{p.stream(func(*failure) {}), p}, nil
}

func (c *proxyConn) Read(b []byte) (int, error)  { return c.awaitLastWords(c.Stream.Read(b)) }
func (c *proxyConn) Write(b []byte) (int, error) { return c.awaitLastWords(c.Stream.Write(b)) }

// awaitLastWords lets a failing proxy have its say, since the library closes it at the first error.
func (c *proxyConn) awaitLastWords(n int, err error) (int, error) {
	if err != nil {
		waitBriefly(c.process.words.ended)
	}
	return n, err
}

// explain says why the proxy ended before the handshake did.
func (c *proxyConn) explain() *failure {
	const cannotRun, notFound = 126, 127
	cause := c.Err()
	f := diagnose(c.process.words.String(), sshSymptoms)
	if f == nil {
		// Proxies such as nc say nothing when the host is not up yet.
		f = &failure{stage: connecting, cause: cause, hint: "try the ProxyCommand by hand", retry: true}
		if waitBriefly(c.process.reaped) {
			status := c.process.cmd.ProcessState.ExitCode()
			f.retry = status != cannotRun && status != notFound
		}
	}
	f.cause = fmt.Errorf("ProxyCommand: %w", f.cause)
	return f
}

func (*proxyConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (*proxyConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (*proxyConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*proxyConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*proxyConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
