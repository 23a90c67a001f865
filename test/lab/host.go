//go:build cluster

package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// Home is root's home folder on every machine.
	Home = "/home/root"
	// Guest is a user without privileges, whose home folder is /home/guest.
	Guest = "guest"

	guestID    = 4242
	systemPath = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// A Host is one machine, with its own name, network, processes, /etc, home and temporary folders.
// The rest of its files are this machine's, read-only.
type Host struct {
	Name    string
	Address string // on eth0

	c         *Cluster
	ns        *namespaces
	port      string // on the switch
	env       []string
	hostKey   key
	sshd      *Process
	services  []string // names of the programs that Serve has started
	hasGorun  bool
	execUnder []string // a wrapper for what `kubectl exec` starts
}

func (c *Cluster) newHost(name string, number int) *Host {
	c.t.Helper()
	h := c.boot(name)
	h.hostKey = c.newKey()
	h.mountOwnFolders()
	h.addUsers()
	h.plugIn(number)
	return h
}

func (c *Cluster) boot(name string) *Host {
	c.t.Helper()
	ns, err := newNamespaces()
	c.must(err)
	c.t.Cleanup(ns.close)
	h := &Host{Name: name, c: c, ns: ns}
	h.Setenv("PATH="+systemPath, "HOME="+Home, "USER=root", "LANG=C.UTF-8")
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "OPENBLAS_") { // some processors need these to compute correctly
			h.Setenv(variable)
		}
	}
	h.Rename(name)
	return h
}

func (h *Host) addUsers() {
	h.c.t.Helper()
	_, others, _ := strings.Cut(h.Read("/etc/passwd"), "\n")
	h.Write("/etc/passwd", fmt.Sprintf("root:x:0:0::%s:/bin/bash\n%s:x:%d:%[3]d::/home/%[2]s:/bin/bash\n%[4]s", Home, Guest, guestID, others), 0o644)
	h.Write("/etc/shadow", "root:*:::::::\n"+Guest+":*:::::::\n", 0o600)
	h.Append("/etc/group", fmt.Sprintf("%s:x:%d:\n", Guest, guestID))
	h.Do(func() error { return os.Chown("/home/"+Guest, guestID, guestID) })
}

// Do calls f inside the host: the files, sockets and processes that f opens or starts are the host's.
// That does not extend to goroutines that f starts.
func (h *Host) Do(f func() error) {
	h.c.t.Helper()
	if err := h.ns.enter(f); err != nil {
		h.c.t.Fatalf("lab: on %s: %v", h.Name, err)
	}
}

// Setenv adds NAME=VALUE pairs to the host's own environment. Commands and `kubectl exec` see it; an ssh login does not.
func (h *Host) Setenv(variables ...string) { h.env = append(h.env, variables...) }

// Rename sets what `hostname` prints, and nothing else.
func (h *Host) Rename(name string) {
	h.c.t.Helper()
	h.Do(func() error { return unix.Sethostname([]byte(name)) })
}

// PowerOff ends the host at once, with no word to its peers.
func (h *Host) PowerOff() {
	h.c.t.Helper()
	h.Cut()
	h.ns.close()
}

// Read returns the content of a file on the host.
func (h *Host) Read(path string) string {
	h.c.t.Helper()
	var content []byte
	h.Do(func() (err error) {
		content, err = os.ReadFile(path)
		return err
	})
	return string(content)
}

// Write replaces a file on the host, and makes its folder if need be.
func (h *Host) Write(path, content string, mode os.FileMode) {
	h.c.t.Helper()
	h.Do(func() error {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		// A child forked meanwhile would hold the file open for writing, and running it would fail.
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
		if err := os.WriteFile(path+".new", []byte(content), mode); err != nil {
			return err
		}
		return os.Rename(path+".new", path)
	})
}

// Append adds to a file on the host.
func (h *Host) Append(path, content string) {
	h.c.t.Helper()
	h.Write(path, h.Read(path)+content, 0o644)
}

// SetShell changes root's login shell.
func (h *Host) SetShell(path string) {
	h.c.t.Helper()
	_, others, _ := strings.Cut(h.Read("/etc/passwd"), "\n")
	h.Write("/etc/passwd", fmt.Sprintf("root:x:0:0::%s:%s\n%s", Home, path, others), 0o644)
}
