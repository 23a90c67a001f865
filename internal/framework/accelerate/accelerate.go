// Package accelerate keeps Hugging Face Accelerate from running as lone ranks on hosts with no GPU.
package accelerate

import (
	"io/fs"
	"slices"

	"gorun/internal/environ"
	"gorun/internal/plan"
)

// devices are the signs of each kind of accelerator that Accelerate can use.
var devices = []string{
	"dev/nvidia*", "proc/driver/nvidia", "dev/nvmap", "dev/dxg", // NVIDIA: also before its first use, on Jetson and in WSL
	"dev/kfd", "dev/dri/renderD*", "dev/accel*", "dev/hl[0-9]*", "dev/vfio/[0-9]*", // AMD, Intel, Gaudi, TPU
	"dev/neuron*", "dev/davinci*", "dev/cambricon*", "dev/mtgpu*", "dev/tcai*",
}

// SetEnv has Accelerate join the other ranks on CPUs, which it does only when told to. The variable
// also turns accelerators off, so it is set only on a host, given by its root, that shows no sign of one.
func SetEnv(env environ.Env, root fs.FS, t plan.Task, w plan.World) {
	present := func(pattern string) bool {
		found, _ := fs.Glob(root, pattern)
		return len(found) > 0
	}
	if w.Size > 1 && !t.Outside && !slices.ContainsFunc(devices, present) {
		env.Default("ACCELERATE_USE_CPU", "true")
	}
}
