package survey

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// field returns the rest of the line that starts with a name, in a file of the kernel's.
func field(file, name string) string {
	content, _ := os.ReadFile(file)
	for line := range strings.Lines(string(content)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			return words[1]
		}
	}
	return ""
}

func number(text string) (int64, bool) {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return n, err == nil
}

// memoryGroups returns the folders of this process's memory cgroup and its ancestors, innermost first.
// In a container only the last of them may exist.
func memoryGroups() []string {
	content, _ := os.ReadFile("/proc/self/cgroup")
	root, group := "/sys/fs/cgroup", "/"
	for line := range strings.Lines(string(content)) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(parts) == 3 && parts[1] == "memory" {
			root, group = root+"/memory", parts[2]
			break
		}
		if len(parts) == 3 && parts[1] == "" {
			group = parts[2]
		}
	}
	var dirs []string
	for group = filepath.Clean("/" + group); group != "/"; group = filepath.Dir(group) {
		dirs = append(dirs, root+group)
	}
	return append(dirs, root)
}

// withinLimits lowers a figure of /proc/meminfo to the tightest cgroup limit.
func withinLimits(name string) int64 {
	kilobytes, _ := number(field("/proc/meminfo", name))
	memory := kilobytes << 10
	for _, dir := range memoryGroups() {
		for _, file := range []string{"memory.max", "memory.limit_in_bytes"} {
			content, _ := os.ReadFile(filepath.Join(dir, file))
			if limit, ok := number(string(content)); ok {
				memory = min(memory, limit)
			}
		}
	}
	return memory
}

// Memory is what the host, or the container, may use in all.
func Memory() int64 { return withinLimits("MemTotal:") }

func availableMemory() int64 { return withinLimits("MemAvailable:") }

// Cores lists the cores that this process may run on.
func Cores() []int { return parseCoreList(field("/proc/self/status", "Cpus_allowed_list:")) }

// OOMKills counts the processes of this cgroup that the kernel has killed for want of memory.
func OOMKills() int64 {
	for _, dir := range memoryGroups() {
		for _, file := range []string{"memory.events", "memory.oom_control"} {
			if kills, ok := number(field(filepath.Join(dir, file), "oom_kill")); ok {
				return kills
			}
		}
	}
	kills, _ := number(field("/proc/vmstat", "oom_kill"))
	return kills
}
