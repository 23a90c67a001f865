//go:build cluster

package cluster

import (
	"testing"

	"gorun/test/lab"
)

func expectNoRankStarted(t *testing.T, c *lab.Cluster) {
	t.Helper()
	c.ExpectClean()
	if len(c.Glob("started")) > 0 {
		t.Error("a rank started although a host was not ready")
	}
}

func TestUnknownHostFailsAtOnce(t *testing.T) {
	c := overSSH(t)
	job := c.Gorun("-H", "node1,node9", "--start-timeout", never, "touch", "started").Run(125)
	expectBlame(t, job, "host_unreachable", lab.NoRank, "node9")
	expectNoRankStarted(t, c)
}

func TestHostThatRefusesSSH(t *testing.T) {
	c := overSSH(t)
	c.Host("node2").StopSSH()
	job := fourRanks(c, "--start-timeout", "10s", "touch", "started").Run(125)
	expectBlame(t, job, "host_unreachable", lab.NoRank, "node2")
	expectWords(t, job.Stderr(), "refused", "--start-timeout")
	expectNoRankStarted(t, c)
}

func TestHostThatStartsSSHLate(t *testing.T) {
	c := overSSH(t)
	c.Host("node2").StopSSH()
	job := fourRanks(c, "--start-timeout", never, "hostname").Start().AwaitStderr("node2", 1)
	c.Host("node2").StartSSH()
	expectRanksSaid(t, job.Expect(0), "node1", "node1", "node2", "node2")
}

func TestHostThatNeverAnswers(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		c.Host("node2").Firewall("drop")
		job := fourRanks(c, "--connect-timeout", "5s", "touch", "started").Env("GORUN_START_TIMEOUT=15").Run(125)
		expectBlame(t, job, "host_unreachable", lab.NoRank, "node2")
		expectWords(t, job.Stderr(), "-timeout")
		expectNoRankStarted(t, c)
	})
}

func TestProgramMissingOnOneHost(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		for path, content := range map[string]string{"/opt/job": "#!/bin/sh\ntouch started\n", "/opt/job.py": "open('started', 'w')"} {
			c.Head.Write(path, content, 0o755)
			c.Host("node1").Write(path, content, 0o755)
			job := fourRanks(c, path).Run(127)
			expectBlame(t, job, "start_failed", lab.NoRank, "node2")
			expectWords(t, job.Stderr(), path)
			expectNoRankStarted(t, c)
		}
	})
}

func TestProgramNotExecutableOnOneHost(t *testing.T) {
	c := overSSH(t)
	c.Host("node1").Write("/opt/job", "#!/bin/sh\ntouch started\n", 0o755)
	c.Host("node2").Write("/opt/job", "#!/bin/sh\ntouch started\n", 0o644)
	expectBlame(t, fourRanks(c, "/opt/job").Run(126), "start_failed", lab.NoRank, "node2")
	expectNoRankStarted(t, c)
}

func TestFolderMissingOnOneHost(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		c.Head.Sh("mkdir /opt/project")
		c.Host("node1").Sh("mkdir /opt/project")
		job := fourRanks(c, "touch", c.Dir+"/started")
		job.Cmd.Dir = "/opt/project"
		expectBlame(t, job.Run(125), "start_failed", lab.NoRank, "node2")
		expectWords(t, job.Stderr(), "/opt/project")
		expectNoRankStarted(t, c)
	})
}
