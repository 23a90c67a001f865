//go:build cluster

package lab

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/crypto/ssh"
)

// HostKey is the path of each host's Ed25519 host key.
const HostKey = "/run/ssh_host_key"

// A key is a new key pair, as OpenSSH's files hold it.
type key struct{ private, public string }

func (c *Cluster) newKey() key {
	c.t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	c.must(err)
	block, err := ssh.MarshalPrivateKey(private, "")
	c.must(err)
	sshPublic, err := ssh.NewPublicKey(public)
	c.must(err)
	return key{string(pem.EncodeToMemory(block)), string(ssh.MarshalAuthorizedKey(sshPublic))}
}

func (c *Cluster) startSSH() {
	c.t.Helper()
	var knownHosts strings.Builder
	for _, h := range c.Hosts {
		fmt.Fprintf(&knownHosts, "%s,%s %s", h.Name, h.Address, h.hostKey.public)
	}
	for _, h := range c.machines() {
		h.giveKeys(Home, 0, knownHosts.String())
		h.giveKeys("/home/"+Guest, guestID, knownHosts.String())
	}
	for _, h := range c.Hosts {
		h.StartSSH()
	}
}

func (h *Host) giveKeys(home string, user int, knownHosts string) {
	h.c.t.Helper()
	for name, content := range map[string]string{
		"id_ed25519":      h.c.userKey.private,
		"id_ed25519.pub":  h.c.userKey.public,
		"authorized_keys": h.c.userKey.public,
		"known_hosts":     knownHosts,
	} {
		path := home + "/.ssh/" + name
		h.Write(path, content, 0o600)
		h.Do(func() error { return errors.Join(os.Chown(path, user, user), os.Chown(home+"/.ssh", user, user)) })
	}
}

// StartSSH starts an OpenSSH server and waits until it listens. The lines of sshd_config given here,
// such as "Port 2222", come before the lab's own. A host can run several servers.
func (h *Host) StartSSH(config ...string) *Process {
	h.c.t.Helper()
	h.Write(HostKey, h.hostKey.private, 0o600)
	h.Do(func() error { return os.MkdirAll("/run/sshd", 0o755) })
	path := fmt.Sprintf("/run/sshd_config.%d", len(h.services))
	h.Write(path, strings.Join(config, "\n")+`
HostKey `+HostKey+`
PasswordAuthentication no
KbdInteractiveAuthentication no
StrictModes no
PidFile none
`, 0o644)
	h.sshd = h.Serve("/usr/sbin/sshd", "-D", "-e", "-f", path)
	h.sshd.AwaitStderr("Server listening", 1)
	return h.sshd
}

// StopSSH kills the server that was started last, and drops every ssh connection to the host.
func (h *Host) StopSSH() {
	h.c.t.Helper()
	h.Signal(syscall.SIGKILL, "sshd: root")
	h.sshd.Signal(syscall.SIGKILL)
	h.sshd.Wait()
}
