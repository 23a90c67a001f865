package sshtest

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Client is the files of an ssh user. With Config as its config file, neither ssh nor gorun
// touches the real ~/.ssh or the real agent.
type Client struct {
	Config     string
	KeyFile    string
	KnownHosts string
	Key        ssh.Signer

	hosts string // Host blocks, which come before the defaults
}

// NewKey returns a new Ed25519 key.
func NewKey() ssh.Signer {
	signer, _ := newKey()
	return signer
}

func newKey() (ssh.Signer, ed25519.PrivateKey) {
	_, private, _ := ed25519.GenerateKey(nil) // neither call can fail for Ed25519
	signer, _ := ssh.NewSignerFromKey(private)
	return signer, private
}

// NewClient writes a new key, an empty known_hosts and a config into dir.
func NewClient(dir string) (*Client, error) {
	signer, private := newKey()
	c := &Client{
		Config: filepath.Join(dir, "ssh_config"), KeyFile: filepath.Join(dir, "id_ed25519"),
		KnownHosts: filepath.Join(dir, "known_hosts"), Key: signer,
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, err
	}
	return c, errors.Join(
		os.MkdirAll(dir, 0o700),
		os.WriteFile(c.KeyFile, pem.EncodeToMemory(block), 0o600),
		os.WriteFile(c.KnownHosts, nil, 0o600),
		c.Configure(""),
	)
}

// Configure adds text to the config, after what was added before and ahead of the defaults.
func (c *Client) Configure(text string) error {
	c.hosts += text + "\n"
	defaults := fmt.Sprintf("Host *\n IdentityFile %q\n UserKnownHostsFile %q\n GlobalKnownHostsFile /dev/null\n IdentityAgent none\n", c.KeyFile, c.KnownHosts)
	return os.WriteFile(c.Config, []byte(c.hosts+defaults), 0o600)
}

// AddHost starts a server that lets this client in, records its key, and gives it a name in the config.
func (c *Client) AddHost(name string, o Options) (*Server, error) {
	if o.Authorized == nil {
		o.Authorized = c.Key.PublicKey()
	}
	s, err := Start(o)
	if err != nil {
		return nil, err
	}
	address, _, _ := net.SplitHostPort(s.Addr())
	known, err := os.ReadFile(c.KnownHosts)
	err = errors.Join(err,
		os.WriteFile(c.KnownHosts, fmt.Appendln(known, knownhosts.Line([]string{s.Addr()}, s.HostKey)), 0o600),
		c.Configure(fmt.Sprintf("Host %s\n HostName %s\n Port %d", name, address, s.Port)),
	)
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}
