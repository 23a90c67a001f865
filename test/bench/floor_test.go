//go:build cluster

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"
)

// floor is the least that any launcher over ssh must do: one connection a host, and the command.
// This test binary runs it when it is called as `floor HOSTS COMMAND`.
func floor(hosts, command string) error {
	key, err := os.ReadFile(filepath.Join(os.Getenv("HOME"), ".ssh/id_ed25519"))
	if err != nil {
		return err
	}
	signer, err := ssh.ParsePrivateKey(key)
	if err != nil {
		return err
	}
	config := &ssh.ClientConfig{
		User: "root", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(),
		HostKeyAlgorithms: []string{ssh.KeyAlgoED25519}, Config: ssh.Config{KeyExchanges: []string{ssh.KeyExchangeCurve25519}},
	}
	var group errgroup.Group
	for host := range strings.SplitSeq(hosts, ",") {
		group.Go(func() error {
			name, slots, _ := strings.Cut(host, ":")
			client, err := ssh.Dial("tcp", name+":22", config)
			if err != nil {
				return err
			}
			defer func() { _ = client.Close() }()
			session, err := client.NewSession()
			if err != nil {
				return err
			}
			session.Stdout = os.Stdout
			return session.Run(fmt.Sprintf("for ((i = 0; i < %s; i++)); do %s & done; wait", slots, command))
		})
	}
	return group.Wait()
}
