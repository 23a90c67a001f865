//go:build cluster

package lab

import (
	"fmt"
	"os"
	"strings"
)

const (
	// KubexecScript behaves as the one that mpi-operator v1 mounts: it traces, expands the pod's name
	// without quotes, and stays as kubectl's parent.
	KubexecScript = `#!/bin/sh
set -x
worker=$1
shift
/opt/kube/kubectl exec $worker -- /bin/sh -c "$*"
`
	// TerminationLog is where Kubernetes reads a container's last words.
	TerminationLog = "/dev/termination-log"

	podAddresses = "/opt/kube/pods/" // a file for each pod, from which the stand-in kubectl learns where it is
)

// launcherVariables are what mpi-operator v1 sets in a launcher that is not a worker too.
var launcherVariables = []string{
	"OMPI_MCA_plm_rsh_agent=/etc/mpi/kubexec.sh",
	"OMPI_MCA_orte_default_hostfile=/etc/mpi/hostfile",
	"NVIDIA_VISIBLE_DEVICES=",
	"NVIDIA_DRIVER_CAPABILITIES=",
}

// becomePods leaves each machine resolving only its own name, as v1 makes no Service.
func (c *Cluster) becomePods() {
	c.t.Helper()
	for _, h := range c.machines() {
		h.Setenv("HOSTNAME="+h.Name, "KUBERNETES_SERVICE_HOST=198.18.255.254", "KUBERNETES_SERVICE_PORT=443")
		h.Write("/etc/mpi/kubexec.sh", KubexecScript, 0o555)
		h.Write(TerminationLog, "", 0o666)
	}
	var hostfile, discover strings.Builder
	for _, h := range c.Hosts {
		fmt.Fprintf(&hostfile, "%s slots=2\n", h.Name)
		fmt.Fprintf(&discover, "echo %s:2\n", h.Name)
		h.Setenv("NVIDIA_VISIBLE_DEVICES=all")
		h.serveExec()
		h.CreatePod()
	}
	self, err := os.Executable()
	c.must(err)
	c.Head.Bind(self, "/opt/kube/kubectl")
	c.Head.Write("/etc/mpi/hostfile", hostfile.String(), 0o444)
	c.Head.Write("/etc/mpi/discover_hosts.sh", "#!/bin/sh\n"+discover.String(), 0o555)
	c.Head.Setenv(launcherVariables...)
}

// DeletePod makes kubectl answer NotFound for this worker. What runs on it runs on.
func (h *Host) DeletePod() {
	h.c.t.Helper()
	h.c.Head.Do(func() error { return os.Remove(podAddresses + h.Name) })
}

// CreatePod undoes DeletePod.
func (h *Host) CreatePod() {
	h.c.t.Helper()
	h.c.Head.Write(podAddresses+h.Name, h.Address, 0o644)
}
