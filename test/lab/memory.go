//go:build cluster

package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// LimitMemory puts what `kubectl exec` starts on this worker under a memory limit, as a pod's would.
func (h *Host) LimitMemory(bytes int) {
	h.c.t.Helper()
	own, err := os.ReadFile("/proc/self/cgroup")
	h.c.must(err)
	parent, limit := "/sys/fs/cgroup", "memory.max"
	if v1 := regexp.MustCompile(`:memory:(.*)`).FindSubmatch(own); v1 != nil {
		parent, limit = filepath.Join(parent, "memory", string(v1[1])), "memory.limit_in_bytes"
	}
	group, err := os.MkdirTemp(parent, "lab-")
	h.c.must(err)
	h.c.t.Cleanup(func() {
		h.ns.close()
		_ = os.Remove(group)
	})
	h.c.must(os.WriteFile(filepath.Join(group, limit), fmt.Append(nil, bytes), 0))
	h.execUnder = []string{"sh", "-c", `echo 0 >"$0/cgroup.procs" && exec "$@"`, group}
}
