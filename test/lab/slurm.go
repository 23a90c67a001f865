//go:build cluster

package lab

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// StartSlurm makes the head a Slurm controller and the hosts its nodes, of four CPUs each.
// Start a job with Gorun(...).Under("salloc", ...).
func (c *Cluster) StartSlurm() {
	c.t.Helper()
	folder := c.mkdir("slurm")
	socket, key := filepath.Join(folder, "munge.socket"), filepath.Join(folder, "munge.key")
	c.Head.Write(key, rand.Text()+rand.Text(), 0o600)
	c.Head.Serve("munged", "--foreground", "--force", "--socket", socket, "--key-file", key,
		"--pid-file", "/run/munged.pid", "--seed-file", "/run/munged.seed")
	Eventually(c.t, "munged", func() bool {
		_, err := os.Stat(socket)
		return err == nil
	})

	for _, h := range c.machines() {
		h.Write("/etc/slurm/slurm.conf", fmt.Sprintf(slurmConfig, socket, len(c.Hosts)), 0o644)
		h.Write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n", 0o644)
		h.Do(func() error { return os.Mkdir("/run/slurm", 0o755) })
	}
	c.Head.Serve("slurmctld", "-D")
	c.Head.services = append(c.Head.services, "slurmscriptd")
	for _, h := range c.Hosts {
		h.Serve("slurmd", "-D")
	}
	Eventually(c.t, "Slurm's nodes to be idle", func() bool {
		sinfo := c.Head.Command("sinfo", "--noheader", "--Node", "--format=%T").Start()
		return sinfo.Wait() == 0 && strings.Count(sinfo.Stdout(), "idle\n") == len(c.Hosts)
	})
}

const slurmConfig = `ClusterName=lab
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket=%s
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurm
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
MailProg=/bin/true
MessageTimeout=60
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
NodeName=node[1-%d] CPUs=4
PartitionName=all Nodes=ALL Default=YES
`
