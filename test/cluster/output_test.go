//go:build cluster

package cluster

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"gorun/test/lab"
)

// startIntoPipe starts a job whose stdout waits until the test reads it.
func startIntoPipe(t *testing.T, job *lab.Process) *os.File {
	t.Helper()
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = reader.Close() })
	job.Cmd.Stdout = writer
	job.Start()
	_ = writer.Close()
	_ = reader.SetReadDeadline(time.Now().Add(lab.Patience))
	return reader
}

func readToEnd(t *testing.T, reader io.Reader) string {
	t.Helper()
	content, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// expectNumbered checks that each rank's lines are those of testdata/numbered.py: all there, whole and in order.
func expectNumbered(t *testing.T, stdout string, ranks, count int) {
	t.Helper()
	lines := linesByRank(t, stdout)
	for rank := range ranks {
		if len(lines[rank]) != count {
			t.Fatalf("rank %d has %d lines, want %d", rank, len(lines[rank]), count)
		}
		for i, line := range lines[rank] {
			if want := fmt.Sprintf("%08d%s", i, strings.Repeat(".", 90)); line != want {
				t.Fatalf("rank %d said %q, want %q", rank, line, want)
			}
		}
	}
}

func TestOutputIsCompleteAndInWholeLines(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		for _, mode := range []string{"line-by-line", "in-blocks"} {
			expectNumbered(t, fourRanks(c, program("numbered.py"), "50000", mode).Run(0).Stdout(), 4, 50000)
		}
	})
}

func TestSlowReaderLosesNothing(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		job := fourRanks(c, "--heartbeat-timeout", "10s", program("numbered.py"), "200000", "in-blocks")
		stdout := bufio.NewReader(startIntoPipe(t, job))
		_, _ = stdout.Peek(1)
		time.Sleep(12 * time.Second) // a pause that outlasts the heartbeat timeout
		if len(c.Glob("written.*")) == 4 {
			t.Error("the ranks wrote 80 MB that nobody read, so a buffer has no bound")
		}
		expectNumbered(t, readToEnd(t, stdout), 4, 200000)
		job.Expect(0)
	})
}

func TestBlockedStdoutDoesNotDelayAStop(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		job := fourShells(c, `touch up.$RANK; [ $RANK = 3 ] || exec yes $(seq -s . 100); `+untilReleased+`; exit 7`)
		stdout := startIntoPipe(t, job)
		awaitFiles(t, c, "up.*", 4)
		lab.Eventually(t, "the flood to back up", func() bool {
			flooders := c.Host("node2").Find("^yes")
			return len(flooders) == 1 && flooders[0].State == "S"
		})
		release(c)
		awaitNoProcess(t, c.Host("node1"), "^yes")
		awaitNoProcess(t, c.Host("node2"), "^yes")
		readToEnd(t, stdout)
		expectBlame(t, job.Expect(7), "exit", 3, "node2")
	})
}

func TestProgressBarsMove(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		job := c.Gorun("-H", "node1:1", "sh", "-c", `printf '\r10%%'; printf '\r20%%'; `+untilReleased+`; printf '\rdone\n'`).Start()
		job.AwaitStdout("20%", 1)
		release(c)
		expectWords(t, job.Expect(0).Stdout(), "done")
	})
}

func TestAnyByteIsSafe(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		var everyByte []byte
		for value := range 256 {
			if value != '\n' && value != '\r' {
				everyByte = append(everyByte, byte(value))
			}
		}
		binary := strings.Repeat(string(everyByte), 20)
		c.Write("binary", binary+"\n")
		job := fourShells(c, `cat binary; printf 'caf\351\n'; printf '\342\202'; sleep 0.05; printf '\254\n'; printf unfinished`).Run(0)
		for _, text := range []string{binary + "\n", "caf\xe9\n", "€\n", "unfinished"} {
			job.AwaitStdout("<stdout>:"+text, 4)
		}
	})
}

func TestClosedStdoutEndsTheJob(t *testing.T) {
	overBoth(t, func(t *testing.T, c *lab.Cluster) {
		job := fourShells(c, "while echo tick; do sleep 0.1; done; sleep 600")
		stdout := startIntoPipe(t, job)
		if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
			t.Fatal(err)
		}
		_ = stdout.Close() // as `| head -1` does
		job.Expect(141)
		c.ExpectClean()
	})
}

func TestPrefixShowsHostAndRank(t *testing.T) {
	c := overSSH(t)
	job := fourRanks(c, "--prefix", "{host}/{rank} ", "echo", "same").Run(0)
	expectWords(t, job.Stdout(), "node1/0 same\n", "node1/1 same\n", "node2/2 same\n", "node2/3 same\n")
}

func TestLogsKeepWhatTheConsoleHides(t *testing.T) {
	c := overSSH(t)
	job := c.Gorun("-H", c.HostList(8), "--show-ranks", "0", "--output-filename", "logs", "sh", "-c", "echo Traceback >&2").Run(0)
	if shown := strings.Count(job.Stderr(), "Traceback"); shown != 1 {
		t.Errorf("the console shows %d copies, want 1", shown)
	}
	for rank := range 16 {
		expectWords(t, c.Read(fmt.Sprintf("logs/rank.%02d/stderr", rank)), "["+strconv.Itoa(rank)+"]<stderr>:Traceback\n")
	}
}

func TestFullDiskUnderTheLogsDoesNotEndTraining(t *testing.T) {
	c := overSSH(t)
	c.Head.Sh("mount -t tmpfs -o size=64k tmpfs /opt")
	job := fourRanks(c, "--output-filename", "/opt/logs", program("numbered.py"), "5000", "in-blocks").Run(0)
	expectNumbered(t, job.Stdout(), 4, 5000)
	if messages := strings.Count(job.Stderr(), "no space left"); messages != 1 {
		t.Errorf("%d messages about the full disk, want 1", messages)
	}
}
