package remote

import (
	"net"
	"syscall"
)

// loginReads is more reads than a login takes.
const loginReads = 32

// quickAcks acknowledges each segment of a login at once. Until a session has begun, sshd leaves
// Nagle's algorithm on, so it would hold a reply back for the 40 ms of a delayed acknowledgement.
func quickAcks(conn net.Conn) net.Conn { return &quickAckConn{Conn: conn} }

type quickAckConn struct {
	net.Conn
	reads int
}

func (c *quickAckConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.reads < loginReads && len(p) > 1 { // the greeting is read a byte at a time
		c.reads++
		if raw, err := c.Conn.(*net.TCPConn).SyscallConn(); err == nil { // the kernel forgets the option, so it is set each time
			_ = raw.Control(func(fd uintptr) { _ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) })
		}
	}
	return n, err
}
