//go:build cluster

package cluster

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"gorun/test/lab"
)

func launcherPod(t *testing.T) *lab.Cluster {
	t.Parallel()
	return lab.New(t, 2, lab.Kubexec)
}

func TestLauncherPodNeedsNoFlag(t *testing.T) {
	c := launcherPod(t)
	job := c.Gorun(example("train.py")).Start()
	expectLearned(job, 4)
	expectNoWords(t, job.Stderr(), "kubectl") // the script's trace
	c.ExpectClean()
}

func TestLauncherPodOfIntelMPIAndMPICH(t *testing.T) {
	c := launcherPod(t)
	c.Head.Write("/etc/mpi/hostfile", "node1:2\nnode2:2\n", 0o444)
	// This version's script copies a file to the pod first, which fails if the pod's name carries a flag.
	c.Head.Write("/etc/mpi/kubexec.sh", `#!/bin/sh
set -x
while [ "${1#-}" != "$1" ]; do shift; done
worker=$1
shift
/opt/kube/kubectl cp /etc/hosts $worker:/opt/hosts_of_nodes
/opt/kube/kubectl exec $worker -- /bin/sh -c "cat /opt/hosts_of_nodes >> /etc/hosts && $*"
`, 0o555)
	for _, variables := range [][]string{
		{"I_MPI_HYDRA_BOOTSTRAP_EXEC=/etc/mpi/kubexec.sh", "I_MPI_HYDRA_HOST_FILE=/etc/mpi/hostfile"},
		{"HYDRA_LAUNCHER_EXEC=/etc/mpi/kubexec.sh", "HYDRA_HOST_FILE=/etc/mpi/hostfile"},
	} {
		job := c.Gorun("hostname").Env(variables...).Under("-u", "OMPI_MCA_plm_rsh_agent", "-u", "OMPI_MCA_orte_default_hostfile")
		expectRanksSaid(t, job.Run(0), "node1", "node1", "node2", "node2")
	}
}

func TestLauncherThatIsAWorkerToo(t *testing.T) {
	c := launcherPod(t)
	c.Head.Write("/etc/mpi/hostfile", "head slots=2\nnode1 slots=2\n", 0o444)
	job := c.Gorun(example("train.py")).Start()
	expectLearned(job, 4)
	expectWords(t, job.Stdout(), "rank 0 of 4 on head", "rank 2 of 4 on node1")
}

func TestWorkerPodThatComesLate(t *testing.T) {
	c := launcherPod(t)
	c.Host("node2").DeletePod()
	job := c.Gorun("hostname").Start().AwaitStderr("node2", 1)
	c.Host("node2").CreatePod()
	expectRanksSaid(t, job.Expect(0), "node1", "node1", "node2", "node2")
}

func TestWorkerPodThatNeverComes(t *testing.T) {
	c := launcherPod(t)
	c.Host("node2").DeletePod()
	job := c.Gorun("--start-timeout", "10s", "touch", "started").Run(125)
	expectBlame(t, job, "host_unreachable", lab.NoRank, "node2")
	expectWords(t, job.Stderr(), "not found", "--start-timeout")
	expectNoRankStarted(t, c)
}

func TestRanksGetTheVariablesOfBothPods(t *testing.T) {
	c := launcherPod(t)
	for _, h := range c.Hosts {
		h.Setenv("Y=worker")
	}
	job := c.Gorun("sh", "-c", "echo $X $Y $HOSTNAME $NVIDIA_VISIBLE_DEVICES").Env("X=launcher").Run(0)
	expectRanksSaid(t, job, "launcher worker node1 all", "launcher worker node1 all", "launcher worker node2 all", "launcher worker node2 all")
}

func TestCauseOutlivesTheLauncherPod(t *testing.T) {
	c := launcherPod(t)
	whenRank3(c, "echo ValueError: boom >&2; exit 7", "--output-filename", "volume").Expect(7)
	expectWords(t, c.Head.Read(lab.TerminationLog), "rank 3", "node2", "ValueError: boom")
	c.Head.PowerOff()
	expectWords(t, c.Read("volume/rank.3/stderr"), "ValueError: boom")
}

func TestKubexecThatCannotPassStdin(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"quotes the pod": strings.Replace(lab.KubexecScript, "exec $worker", `exec "$worker"`, 1),
		"drops the flag": strings.Replace(lab.KubexecScript, "exec $worker", `exec ${worker% *}`, 1),
	} {
		t.Run(name, func(t *testing.T) {
			c := launcherPod(t)
			c.Head.Write("/etc/mpi/kubexec.sh", script, 0o555)
			expectWords(t, c.Gorun("hostname").Run(125).Stderr(), "kubexec.sh", "stdin")
		})
	}
}

func TestRestartedLauncherStopsItsPredecessorsRanks(t *testing.T) {
	c := launcherPod(t)
	const takeLock = "exec 9>lock.$RANK; flock -n 9 || exit 1; "
	first := c.Gorun("--heartbeat-timeout", never, "sh", "-c", takeLock+upAndIdle).Start().AwaitStdout("up", 4)
	c.Head.Signal(syscall.SIGSTOP, ".") // a container ends all at once, so nothing of it may react
	c.Head.Signal(syscall.SIGKILL, ".")
	first.Expect(137)
	c.Head.Sh("rm -rf /tmp/gorun-0")

	c.Gorun("sh", "-c", takeLock).Run(0)
	c.ExpectClean()
}

// sshLauncherPod lays a cluster out as the versions that use ssh do, with the stock images' port 2222.
// The hosts are known as job-worker-N followed by the domain.
func sshLauncherPod(t *testing.T, domain, keyMode string, variables ...string) *lab.Cluster {
	t.Parallel()
	c := lab.New(t, 2, lab.Bare)
	c.Head.Sh(`mkdir -p ~/.ssh/..data && cd ~/.ssh && ssh-keygen -q -t ecdsa -b 521 -m PEM -N '' -f ..data/id_rsa &&
		chmod ` + keyMode + ` ..data/id_rsa && ln -s ..data/* .`)
	c.Head.Write("/etc/ssh/ssh_config", "Host *\n  Port 2222\n  StrictHostKeyChecking no\n  UserKnownHostsFile /dev/null\n", 0o644)
	c.Head.Write(lab.TerminationLog, "", 0o666)
	c.Head.ReadOnly(lab.Home)
	c.Head.Rename("job-launcher")
	c.Head.Setenv(append(variables, "KUBERNETES_SERVICE_HOST=198.18.255.254")...)
	for i, h := range c.Hosts {
		h.Write(lab.Home+"/.ssh/authorized_keys", c.Head.Read(lab.Home+"/.ssh/id_rsa.pub"), 0o644)
		h.ReadOnly(lab.Home)
		h.StartSSH("Port 2222")
		c.Head.Append("/etc/hosts", fmt.Sprintf("%s job-worker-%d%s\n", h.Address, i, domain))
	}
	return c
}

var v2beta1 = []string{"K_MPI_JOB_ROLE=launcher", "OMPI_MCA_orte_default_hostfile=/etc/mpi/hostfile",
	"OMPI_MCA_orte_set_default_slots=2", "OMPI_MCA_orte_keep_fqdn_hostnames=true", "OMPI_MCA_plm_rsh_args=-o ConnectionAttempts=10"}

func TestLauncherPodsThatUseSSH(t *testing.T) {
	t.Parallel()
	for name, version := range map[string]struct {
		domain, slots, keyMode string
		variables              []string
	}{
		"v2beta1 0.3":   {".job-worker", "", "600", v2beta1},
		"v2beta1 0.5":   {".job.default.svc", " slots=2", "644", v2beta1},
		"v2beta1 Intel": {".job.default.svc", ":2", "600", []string{"K_MPI_JOB_ROLE=launcher", "I_MPI_HYDRA_HOST_FILE=/etc/mpi/hostfile", "I_MPI_PERHOST=2"}},
		"v2beta1 MPICH": {".job.default.svc", ":2", "600", []string{"K_MPI_JOB_ROLE=launcher", "HYDRA_HOST_FILE=/etc/mpi/hostfile"}},
		"Trainer":       {".job", " slots=2", "640", v2beta1[1:]},
	} {
		t.Run(name, func(t *testing.T) {
			c := sshLauncherPod(t, version.domain, version.keyMode, version.variables...)
			c.Head.Write("/etc/mpi/hostfile", fmt.Sprintf("job-worker-0%s\njob-worker-1%[1]s\n", version.domain+version.slots), 0o444)
			expectLearned(c.Gorun(example("train.py")).Start(), 4)
			c.ExpectClean()
		})
	}
}

func TestSSHLauncherThatIsAWorkerToo(t *testing.T) {
	c := sshLauncherPod(t, ".job.default.svc", "600", v2beta1...)
	c.Head.Write("/etc/mpi/hostfile", "job-launcher.job.default.svc slots=2\njob-worker-0.job.default.svc slots=2\n", 0o444)
	expectRanksSaid(t, c.Gorun("hostname").Run(0), "job-launcher", "job-launcher", "node1", "node1")
}

func TestWorkerThatResolvesLateAndListensLater(t *testing.T) {
	c := sshLauncherPod(t, "", "600", v2beta1...)
	late := c.Host("node2")
	late.StopSSH()
	c.Head.Write("/etc/mpi/hostfile", "job-worker-0 slots=1\nlatecomer slots=1\n", 0o444)
	job := c.Gorun("hostname").Start().AwaitStderr("latecomer", 1)
	c.Head.Append("/etc/hosts", late.Address+" latecomer\n")
	time.Sleep(6 * time.Second) // Go keeps /etc/hosts for 5 s; after that, tries are refused
	late.StartSSH("Port 2222")
	expectRanksSaid(t, job.Expect(0), "node1", "node2")
}

func TestWrongKeyInAPodFailsAtOnce(t *testing.T) {
	c := sshLauncherPod(t, "", "600", v2beta1...)
	c.Head.Write("/etc/mpi/hostfile", "job-worker-0 slots=1\njob-worker-1 slots=1\n", 0o444)
	c.Host("node2").Sh("mount --bind /dev/null ~/.ssh/authorized_keys")
	job := c.Gorun("hostname").Run(125)
	expectBlame(t, job, "host_unreachable", lab.NoRank, "job-worker-1")
	expectWords(t, job.Stderr(), "key")
	expectWords(t, c.Head.Read(lab.TerminationLog), "job-worker-1")
}
