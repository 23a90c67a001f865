//go:build cluster

package cluster

import (
	"testing"

	"gorun/test/lab"
)

func TestTrainingWithTheStandardLibrary(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		c.Write("hosts", "node1\nnode2\n")
		job := c.Gorun("-np", "8", "-H", "hosts", example("train.py")).Start()
		expectLearned(job, 8)
		expectWords(t, job.Stdout(), "rank 3 of 8 on node1", "rank 4 of 8 on node2")
		if report := job.Report(); report.Version != 1 || report.Status != "succeeded" || len(report.Ranks) != 8 {
			t.Errorf("report: %s", report.Text)
		}
		c.ExpectClean()
	})
}

func TestPyTorchReachesTheWeightsOfOneProcess(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		c.Activate(lab.Torch)
		expectTrained(fourRanks(c, example("pytorch_ddp.py")).Start(), 4)
		c.ExpectClean(frameworkFiles)
	})
}

// frameworkFiles are what PyTorch and its OpenMP library leave behind under any launcher.
const frameworkFiles = `file .*(torchinductor_|__KMP_REGISTERED_LIB_)`
