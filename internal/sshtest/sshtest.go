// Package sshtest is an ssh server on loopback for tests. Like sshd, it runs commands through a
// shell and leaves them running when their connection drops.
package sshtest

import (
	"bytes"
	"errors"
	"net"
	"sync"

	"golang.org/x/crypto/ssh"
)

// Options describes a server. The zero value lets nobody in.
type Options struct {
	Authorized ssh.PublicKey // the key that may log in as any user, or the authority that signs such keys
	HostKeys   []ssh.Signer  // a new Ed25519 key when empty
	Home       string        // the commands' HOME and first folder
	Env        []string      // more variables for commands, as NAME=value; these outrank HOME and PATH
	Shell      string        // the login shell; /bin/sh when empty
	Address    string        // to listen on; a free port of 127.0.0.1 when empty
}

// Server is a running ssh server.
type Server struct {
	Port    int
	HostKey ssh.PublicKey // the first of its keys

	options  Options
	config   *ssh.ServerConfig
	listener net.Listener

	mu     sync.Mutex
	conns  map[net.Conn]bool
	logins []Login
}

// Login describes a connection that was let in.
type Login struct {
	User       string
	Algorithms ssh.NegotiatedAlgorithms
}

// Start listens and serves until Close.
func Start(o Options) (*Server, error) {
	if len(o.HostKeys) == 0 {
		o.HostKeys = []ssh.Signer{NewKey()}
	}
	if o.Address == "" {
		o.Address = "127.0.0.1:0"
	}
	listener, err := net.Listen("tcp", o.Address)
	if err != nil {
		return nil, err
	}
	isAuthorized := func(key ssh.PublicKey) bool {
		return o.Authorized != nil && bytes.Equal(key.Marshal(), o.Authorized.Marshal())
	}
	checker := &ssh.CertChecker{
		IsUserAuthority: isAuthorized,
		UserKeyFallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !isAuthorized(key) {
				return nil, errors.New("unknown key")
			}
			return nil, nil
		},
	}
	s := &Server{
		Port: listener.Addr().(*net.TCPAddr).Port, HostKey: o.HostKeys[0].PublicKey(),
		options: o, config: &ssh.ServerConfig{PublicKeyCallback: checker.Authenticate}, listener: listener, conns: map[net.Conn]bool{},
	}
	for _, key := range o.HostKeys {
		s.config.AddHostKey(key)
	}
	go s.accept()
	return s, nil
}

// Addr is the server's host:port.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Logins lists the connections that have been let in so far.
func (s *Server) Logins() []Login {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.logins[:len(s.logins):len(s.logins)]
}

// DropConnections cuts every open connection. Their commands see the end of stdin.
func (s *Server) DropConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		_ = conn.Close()
	}
}

// Close stops listening and drops every connection.
func (s *Server) Close() {
	_ = s.listener.Close()
	s.DropConnections()
}

func (s *Server) accept() {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		s.locked(func() { s.conns[conn] = true })
		go func() {
			defer s.locked(func() { delete(s.conns, conn) })
			s.serve(conn)
		}()
	}
}

func (s *Server) serve(raw net.Conn) {
	conn, channels, requests, err := ssh.NewServerConn(raw, s.config)
	if err != nil {
		return
	}
	login := Login{conn.User(), conn.Conn.(ssh.AlgorithmsConnMetadata).Algorithms()}
	s.locked(func() { s.logins = append(s.logins, login) })
	go ssh.DiscardRequests(requests)
	for channel := range channels {
		switch channel.ChannelType() {
		case "session":
			go s.session(channel, conn.User())
		case "direct-tcpip":
			go forward(channel)
		default:
			_ = channel.Reject(ssh.UnknownChannelType, "")
		}
	}
}

func (s *Server) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}
