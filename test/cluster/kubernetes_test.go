//go:build cluster

package cluster

import (
	"strings"
	"syscall"
	"testing"

	"gorun/test/lab"
)

// One Kubernetes serves all these jobs, as it is costly to start. Workers have only BusyBox.
func TestRealKubernetes(t *testing.T) {
	t.Parallel()
	c := lab.New(t, 0, lab.Bare)
	k := c.StartKubernetes()
	const container = "{.status.containerStatuses[0].state.terminated"
	logs := func(job string) string { return k.Kubectl("logs", job+"-launcher").Run(0).Stdout() }
	expectEnd := func(job, status string) {
		t.Helper()
		if got := k.Await("pod/"+job+"-launcher", container+".exitCode}", ""); got != status {
			t.Fatalf("job %s ended with %s, want %s:\n%s", job, got, status, logs(job))
		}
	}
	awaitUp := func(job string) {
		t.Helper()
		k.Await("pod/"+job+"-launcher", "{.status.phase}", "Running")
		lab.Eventually(t, "four ranks", func() bool { return strings.Count(logs(job), ":up") == 4 })
	}

	t.Log("a job needs no flag")
	k.StartMPIJob("plain", "gorun", "sh", "-c", "echo $(hostname) $NVIDIA_VISIBLE_DEVICES")
	expectEnd("plain", "0")
	expectWords(t, logs("plain"), "[1]<stdout>:plain-worker-0 all\n", "[2]<stdout>:plain-worker-1 all\n")

	t.Log("the cause of a failure is in the pod's status")
	k.StartMPIJob("failing", "gorun", "sh", "-c", "[ $RANK = 3 ] || exec sleep 600; echo boom >&2; exit 7")
	expectEnd("failing", "7")
	expectWords(t, k.Await("pod/failing-launcher", container+".message}", ""), "rank 3", "failing-worker-1", "boom")

	t.Log("a killed kubectl is replaced, and SIGTERM to PID 1 reaches the ranks")
	k.StartMPIJob("stopped", "gorun", "sh", "-c", "trap 'echo saved; exit' TERM; echo up; while :; do sleep 0.1; done")
	awaitUp("stopped")
	if c.Head.Signal(syscall.SIGKILL, "^/opt/kube/kubectl exec stopped-worker") == 0 {
		t.Fatal("found no kubectl")
	}
	c.Head.Signal(syscall.SIGTERM, "^gorun sh -c trap")
	expectEnd("stopped", "143")
	if saved := strings.Count(logs("stopped"), ":saved"); saved != 4 {
		t.Errorf("%d ranks saved:\n%s", saved, logs("stopped"))
	}

	awaitNoProcess(t, c.Head, `^\S*gorun(-\w+)? |^sleep 600`) // the node sees into all its containers
}
