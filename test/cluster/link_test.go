//go:build cluster

package cluster

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gorun/test/lab"
)

// survives runs a job that counts aloud, and checks that it does not notice what disturb does.
// disturb can call heardAgain to wait for new output from node2.
func survives(t *testing.T, c *lab.Cluster, disturb func(heardAgain func()), flags ...string) {
	t.Helper()
	const counter = `echo start >>starts.$RANK; n=0; until [ -e released ]; do echo $((n += 1)); sleep 0.1; done; echo end $n`
	job := fourShells(c, counter, flags...).Start()
	heardAgain := func() {
		const prefix = "[3]<stdout>:"
		job.AwaitStdout(prefix, strings.Count(job.Stdout(), prefix)+5)
	}
	heardAgain()
	disturb(heardAgain)
	heardAgain()
	release(c)

	lines := linesByRank(t, job.Expect(0).Stdout())
	for rank := range 4 {
		var want []string
		for n := 1; n < len(lines[rank]); n++ {
			want = append(want, fmt.Sprint(n))
		}
		if want = append(want, fmt.Sprint("end ", len(want))); !slices.Equal(lines[rank], want) {
			t.Errorf("rank %d's output has a gap or a repeat: %q", rank, lines[rank])
		}
		if starts := c.Read(fmt.Sprint("starts.", rank)); starts != "start\n" {
			t.Errorf("rank %d started more than once: %q", rank, starts)
		}
	}
	c.ExpectClean()
}

// killConnection kills whichever carries the link to node2: its ssh session, or kubectl.
func killConnection(t *testing.T, c *lab.Cluster) {
	t.Helper()
	lab.Eventually(t, "a connection to kill", func() bool {
		return c.Host("node2").Signal(syscall.SIGKILL, "^sshd: root")+c.Head.Signal(syscall.SIGKILL, "^/opt/kube/kubectl exec node2") > 0
	})
}

func TestKilledConnectionIsResumed(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		survives(t, c, func(heardAgain func()) {
			for range 3 {
				killConnection(t, c)
				heardAgain()
			}
		})
	})
}

func TestKilledSystemSSHIsResumed(t *testing.T) {
	c := overSSH(t)
	survives(t, c, func(func()) {
		if c.Head.Signal(syscall.SIGKILL, `^(/usr/bin/)?ssh .*node2`) == 0 {
			t.Fatal("found no ssh client")
		}
	}, "--transport", "openssh")
}

func TestRestartedSSHServer(t *testing.T) {
	c := overSSH(t)
	survives(t, c, func(func()) {
		c.Host("node2").StopSSH()
		time.Sleep(2 * time.Second) // so that some tries are refused
		c.Host("node2").StartSSH()
	})
}

func TestShortOutage(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		survives(t, c, func(func()) {
			c.Host("node2").Cut()
			time.Sleep(5 * time.Second)
			c.Host("node2").Mend()
		})
	})
}

func TestConnectionsKilledDuringAFlood(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		job := fourRanks(c, program("numbered.py"), "150000", "in-blocks")
		stdout := startIntoPipe(t, job)
		var received strings.Builder
		for range 3 { // the reader holds the flood back, so each kill lands in the middle of it
			if _, err := io.CopyN(&received, stdout, 4<<20); err != nil {
				t.Fatal(err)
			}
			killConnection(t, c)
		}
		expectNumbered(t, received.String()+readToEnd(t, stdout), 4, 150000)
		job.Expect(0)
	})
}

func TestRanksWorkOnAndEndDuringAnOutage(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		script := "touch up.$RANK; " + untilReleased + "; python3 " + program("numbered.py") + " 100000 in-blocks"
		job := fourShells(c, script, "--heartbeat-timeout", never).Start()
		awaitFiles(t, c, "up.*", 4)
		c.Host("node2").Cut()
		release(c)
		awaitFiles(t, c, "written.*", 4)
		job.AwaitStderr("node2", 1) // the warning that it is silent
		c.Host("node2").Mend()
		expectNumbered(t, job.Expect(0).Stdout(), 4, 100000)
		c.ExpectClean()
	})
}

func TestCableCutForGood(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		job := fourShells(c, upAndIdle, "--heartbeat-timeout", "10s").Start().AwaitStdout("up", 4)
		c.Host("node2").Cut()
		expectBlame(t, job.Expect(125), "host_lost", lab.NoRank, "node2")
		expectWords(t, job.Stderr(), "--heartbeat-timeout")
		c.ExpectClean() // node2 too, by itself
	})
}

func TestHostPoweredOff(t *testing.T) {
	c := overSSH(t)
	job := fourShells(c, upAndIdle, "--heartbeat-timeout", "10s").Start().AwaitStdout("up", 4)
	c.Host("node1").PowerOff()
	expectBlame(t, job.Expect(125), "host_lost", lab.NoRank, "node1")
	c.ExpectClean()
}

func TestSuspendedLauncherTakesTheBlame(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		job := fourShells(c, upAndIdle, "--heartbeat-timeout", "10s").Start().AwaitStdout("up", 4)
		job.SignalGroup(syscall.SIGSTOP)
		for _, h := range c.Hosts {
			awaitNoProcess(t, h, "^sleep 600")
		}
		job.SignalGroup(syscall.SIGCONT)
		expectWords(t, job.Expect(125).Stderr(), "suspended")
		c.ExpectClean()
	})
}

func TestJobFilesArePrivate(t *testing.T) {
	c := overSSH(t)
	job := fourShells(c, "echo up; "+untilReleased).Start().AwaitStdout("up", 4)
	h := c.Host("node1")
	if h.Sh("find /tmp/gorun-0 -type s") == "" {
		t.Error("found no driver's socket")
	}
	for _, folder := range []string{"/tmp/gorun-0", lab.Home + "/.cache/gorun"} {
		if mode := h.Sh("stat -c %a " + folder); mode != "700" {
			t.Errorf("%s has mode %s", folder, mode)
		}
	}
	release(c)
	job.Expect(0)
}

func TestRanksOfAFrozenDriverEndWithItsLease(t *testing.T) {
	c := overSSH(t)
	job := fourShells(c, upAndIdle, "--heartbeat-timeout", "5s", "--grace", "1s").Start().AwaitStdout("up", 4)
	c.Host("node2").Signal(syscall.SIGSTOP, "__driver")
	expectBlame(t, job.Expect(125), "host_lost", lab.NoRank, "node2")
	c.ExpectClean()
}
