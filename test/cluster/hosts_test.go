//go:build cluster

package cluster

import (
	"fmt"
	"testing"

	"gorun/test/lab"
)

func TestHostfileForms(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		for name, content := range map[string]string{
			"comment-line":     "# the lab\nnode1 slots=2\nnode2 slots=2\n",
			"trailing-comment": "node1 slots=2 # fast\nnode2 slots=2\n",
			"blank-line":       "node1 slots=2\n\nnode2 slots=2\n",
			"crlf":             "node1 slots=2\r\nnode2 slots=2\r\n",
			"bom":              "\ufeffnode1 slots=2\nnode2 slots=2\n",
			"slots":            "node1 slots=2\nnode2 slots=2",
			"colon":            "node1:2\nnode2:2\n",
			"bare":             "node1\nnode2\n",
			"max-slots":        "node1 slots=2 max_slots=4\nnode2 slots=2 max_slots=4\n",
			"repeats":          "node1\nnode1\nnode2\nnode2\n",
		} {
			job := c.Gorun("-np", "4", "--hostfile", c.Write(name, content), "hostname").Run(0)
			expectRanksSaid(t, job, "node1", "node1", "node2", "node2")
		}
	})
}

func TestHostLists(t *testing.T) {
	c := overSSH(t)
	expectRanksSaid(t, c.Gorun("-np", "2", "-H", "node1,node2,", "hostname").Run(0), "node1", "node2")
	expectRanksSaid(t, c.Gorun("-H", "node[1-2]:2", "hostname").Run(0), "node1", "node1", "node2", "node2")
	expectRanksSaid(t, c.Gorun("-np", "3", "-H", "node2:2,node1:2", "hostname").Run(0), "node2", "node2", "node1")
	expectRanksSaid(t, c.Gorun("-H", "head:1,node1:1", "hostname").Run(0), "head", "node1")
	expectRanksSaid(t, c.Gorun("-H", "guest@node1:1,node2:1", "whoami").Run(0), "guest", "root")
}

func TestHostsOfUnequalSize(t *testing.T) {
	c := overSSH(t)
	job := c.Gorun("-np", "5", "-H", "node1:3,node2:2", "sh", "-c",
		"echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK/$GROUP_WORLD_SIZE").Run(0)
	expectRanksSaid(t, job, "0/5 0/3 0/2", "1/5 1/3 0/2", "2/5 2/3 0/2", "3/5 0/2 1/2", "4/5 1/2 1/2")
}

func TestFolderForEachHost(t *testing.T) {
	c := overSSH(t)
	for _, h := range c.Hosts {
		h.Write("/opt/"+h.Name+"/where.py", "import os; print(os.getcwd())", 0o644)
	}
	hosts := c.Write("hosts", "node1 slots=1 workdir=/opt/node1\nnode2 slots=1 workdir=/opt/node2\n")
	expectRanksSaid(t, c.Gorun("--hostfile", hosts, "where.py").Run(0), "/opt/node1", "/opt/node2")
}

func TestManyRanksOnOneHost(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		var want []string
		for rank := range 16 {
			want = append(want, fmt.Sprint(rank))
		}
		for range 3 {
			expectRanksSaid(t, c.Gorun("-H", "node1:16", "printenv", "RANK").Run(0), want...)
		}
	})
}

func TestDryRunStartsNothing(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		job := fourShells(c, "touch started", "--dry-run").Run(0)
		expectWords(t, job.Stdout()+job.Stderr(), "node1", "node2")
		touched := c.Hosts[0].Sh("find ~ -name 'gorun*'")
		if len(c.Glob("started")) > 0 || touched != "" {
			t.Errorf("the dry run reached a host: %s", touched)
		}
	})
}
