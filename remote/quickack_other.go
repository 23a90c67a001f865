//go:build !linux

package remote

import "net"

func quickAcks(conn net.Conn) net.Conn { return conn }
