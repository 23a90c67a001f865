//go:build cluster

package cluster

import (
	"strings"
	"syscall"
	"testing"

	"gorun/test/lab"
)

// sshBehindJumpHost makes a cluster in which the head can reach only node1, and the rest through it.
func sshBehindJumpHost(t *testing.T, hosts int, proxy string, serverConfig ...string) (*lab.Cluster, *lab.Process) {
	c := lab.New(t, hosts)
	for _, h := range c.Hosts[1:] {
		h.Firewall("ip saddr " + c.Head.Address + " drop")
	}
	c.Head.Resolve(c.Head, c.Hosts[0])
	c.Head.Write(sshFolder+"/config", "Host node* !node1\n "+proxy+"\n", 0o600)
	c.Hosts[0].StopSSH()
	return c, c.Hosts[0].StartSSH(serverConfig...)
}

func TestSSHProxyJump(t *testing.T) {
	t.Parallel()
	c, jump := sshBehindJumpHost(t, 4, "ProxyJump node1", "MaxStartups 1")
	c.Write("meet.py", `import os, socket, time
address = os.environ["MASTER_ADDR"], 29400
if os.environ["RANK"] == "0":
    server = socket.create_server(("", address[1]))
    for _ in range(2):
        server.accept()
else:
    while socket.socket().connect_ex(address):
        time.sleep(0.05)
print("met")
`)
	sshExpect(t, c, "node[2-4]", "python3 meet.py", []string{"met", "met", "met"})
	if logins := strings.Count(jump.Stderr(), "Accepted publickey"); logins != 1 {
		t.Errorf("%d logins at the jump host; want 1", logins)
	}

	known := c.Head.Read(sshKnownHosts)
	sshNewKey(c, "old", "ed25519")
	for _, changed := range []string{"node1", "node2"} {
		c.Head.Write(sshKnownHosts, strings.Replace(known, changed+",", "", 1)+changed+" "+c.Read("old.pub"), 0o600)
		sshExpectRefused(t, c, []string{"-H", "node2"}, "host key has changed", `-R "`+changed)
	}
}

func TestSSHProxyCommandUnderMaxStartups(t *testing.T) {
	t.Parallel()
	c, _ := sshBehindJumpHost(t, 7, "ProxyCommand ssh -W %h:%p node1", "MaxStartups 2")
	sshExpectReached(t, c, "node2,node3,node4,node5,node6,node7")
	c.ExpectClean()
}

func TestSSHJumpHostRestartsInMidJob(t *testing.T) {
	t.Parallel()
	c, _ := sshBehindJumpHost(t, 3, "ProxyJump node1")
	job := c.Gorun("-H", "node2,node3", "sh", "-c", "echo up; "+untilReleased+"; echo done").Start().AwaitStdout("up", 2)
	c.Hosts[0].StopSSH()
	release(c)
	c.Hosts[0].StartSSH()
	if job.Expect(0); strings.Count(job.Stdout(), "up") != 2 || strings.Count(job.Stdout(), "done") != 2 {
		t.Error("want each line once from each rank")
	}
}

func TestSSHFrozenRelay(t *testing.T) {
	t.Parallel()
	c, jump := sshBehindJumpHost(t, 2, "ProxyJump node1")
	flags := []string{"--heartbeat-timeout", "5", "--grace", "1", "-H", "node2", "sh", "-c"}
	c.Gorun(append(flags, "sleep 7")...).Run(0) // quiet for longer than the limit, but healthy

	job := c.Gorun(append(flags, "trap 'touch stopped; exit' TERM; echo up; sleep 600 & wait")...).Start().AwaitStdout("up", 1)
	jump.Signal(syscall.SIGSTOP)
	c.Hosts[0].Signal(syscall.SIGSTOP, "sshd: root")
	if cause := job.Expect(125).Report().Cause; cause.Kind != "host_lost" || cause.Host != "node2" {
		t.Errorf("the cause is %+v", cause)
	}
	lab.Eventually(t, "node2 to stop its rank", func() bool { return len(c.Glob("stopped")) == 1 })
}
