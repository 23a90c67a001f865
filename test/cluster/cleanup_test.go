//go:build cluster

package cluster

import (
	"syscall"
	"testing"

	"gorun/test/lab"
)

// escapees starts descendants that try each way of outliving their rank.
const escapees = `
sleep 601 &
setsid sleep 602 >/dev/null 2>&1 &
(setsid sh -c 'trap "" TERM HUP INT; exec sleep 603' &)
(env -i setsid sleep 604 >/dev/null 2>&1 &)
`

func TestNoDescendantOutlivesTheJob(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]struct {
		script string
		signal syscall.Signal
		status int
	}{
		"success":         {script: "exit 0"},
		"failure":         {script: "[ $RANK != 3 ] || exit 1", status: 1},
		"SIGTERM":         {signal: syscall.SIGTERM, status: 143},
		"launcher killed": {signal: syscall.SIGKILL, status: 137},
	} {
		t.Run(name, func(t *testing.T) {
			overBoth(t, func(t *testing.T, c *lab.Cluster) {
				script := escapees + untilReleased + "\n" + end.script + "\nexec sleep 600"
				job := c.Gorun("-H", "localhost:1,node1:1,node2:2", "--grace", "2s", "--heartbeat-timeout", never, "sh", "-c", script).Start()
				lab.Eventually(t, "all descendants", func() bool {
					const descendant = "^sleep 60[1-4]"
					return len(c.Head.Find(descendant))+len(c.Hosts[0].Find(descendant))+len(c.Hosts[1].Find(descendant)) == 16
				})
				release(c)
				if end.signal != 0 {
					job.Signal(end.signal)
				}
				job.Expect(end.status)
				c.ExpectClean()
			})
		})
	}
}

func TestRanksOfAKilledLauncherGetSIGTERM(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		job := fourShells(c, "trap 'echo saving; sleep 1; touch saved.$RANK; exit' TERM; echo up; "+untilReleased, "--heartbeat-timeout", never)
		job.Start().AwaitStdout("up", 4).SignalGroup(syscall.SIGKILL)
		awaitFiles(t, c, "saved.*", 4)
		c.ExpectClean()
	})
}

func TestRanksEndWithTheirDriver(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		job := fourShells(c, escapees+upAndIdle, "--grace", "2s", "--heartbeat-timeout", "15s").Start().AwaitStdout("up", 4)
		if killed := c.Host("node2").Signal(syscall.SIGKILL, `^\S+ __driver`); killed != 1 {
			t.Fatalf("found %d drivers", killed)
		}
		expectBlame(t, job.Expect(125), "host_lost", lab.NoRank, "node2")
		c.ExpectClean()
	})
}

func TestOtherJobsAreLeftAlone(t *testing.T) {
	c := overSSH(t)
	bystander := c.Host("node2").Command("sleep", "602").Start()
	other := fourShells(c, "echo up; "+untilReleased).Start().AwaitStdout("up", 4)

	fourShells(c, escapees+"exit 1", "--grace", "1s").Run(1)

	if !bystander.Running() {
		t.Error("a process of no job was ended")
	}
	release(c)
	other.Expect(0)
}

func TestSignalWhileHostsAreAwaited(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		c.Host("node2").Firewall("drop")
		job := fourRanks(c, "--start-timeout", never, "--heartbeat-timeout", never, "touch", "started").Start()
		lab.Eventually(t, "node1's driver", func() bool { return len(c.Host("node1").Find(`^\S+ __driver`)) > 0 })
		job.Signal(syscall.SIGTERM)
		expectBlame(t, job.Expect(143), "interrupted", lab.NoRank, "")
		expectNoRankStarted(t, c)
	})
}
