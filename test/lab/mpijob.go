//go:build cluster

package lab

import (
	"encoding/json"
	"fmt"
	"strings"
	"text/template"
)

// StartMPIJob makes what mpi-operator makes of a v1 MPIJob with two workers of two slots each: pods NAME-worker-0,
// NAME-worker-1 and NAME-launcher, which runs the command, and the launcher's Role and /etc/mpi.
// As under training-operator, the launcher does not wait for the workers. Only it has gorun.
func (k *Kubernetes) StartMPIJob(name string, command ...string) {
	k.c.t.Helper()
	k.node.InstallGorun()
	var variables []map[string]string
	// With no kube-proxy, the address that the kubelet would give for the API server leads nowhere.
	for _, variable := range append([]string{"KUBERNETES_SERVICE_HOST=" + k.node.Address, "KUBERNETES_SERVICE_PORT=6443"}, launcherVariables...) {
		key, value, _ := strings.Cut(variable, "=")
		variables = append(variables, map[string]string{"name": key, "value": value})
	}
	var manifest strings.Builder
	k.c.must(mpiJob.Execute(&manifest, map[string]any{
		"Name":     name,
		"Workers":  []string{name + "-worker-0", name + "-worker-1"},
		"Hostfile": fmt.Sprintf("%s-worker-0 slots=2\n%[1]s-worker-1 slots=2\n", name),
		"Kubexec":  KubexecScript,
		"Kubectl":  kubernetes.Path(k.c.t, "bin/kubectl"),
		"Image":    Image,
		"Command":  command,
		"Env":      variables,
	}))
	k.Create(manifest.String())
}

var mpiJob = template.Must(template.New("").Funcs(template.FuncMap{"json": func(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}}).Parse(`
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{.Name}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{.Name}}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create], resourceNames: {{json .Workers}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{.Name}}}
subjects: [{kind: ServiceAccount, name: {{.Name}}, namespace: default}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{.Name}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{.Name}}}
data: {hostfile: {{json .Hostfile}}, kubexec.sh: {{json .Kubexec}}}
---
apiVersion: v1
kind: Pod
metadata: {name: {{.Name}}-launcher}
spec:
  nodeName: head
  serviceAccountName: {{.Name}}
  restartPolicy: Never
  containers:
    - name: launcher
      image: {{.Image}}
      command: {{json .Command}}
      env: {{json .Env}}
      volumeMounts:
        - {name: config, mountPath: /etc/mpi}
        - {name: gorun, mountPath: /usr/local/bin/gorun, readOnly: true}
        - {name: kubectl, mountPath: /opt/kube/kubectl, readOnly: true}
        - {name: lib, mountPath: /lib, readOnly: true}
        - {name: lib64, mountPath: /lib64, readOnly: true}
  volumes:
    - {name: config, configMap: {name: {{.Name}}, defaultMode: 0555}}
    - {name: gorun, hostPath: {path: /usr/local/bin/gorun}}
    - {name: kubectl, hostPath: {path: {{json .Kubectl}}}}
    - {name: lib, hostPath: {path: /usr/lib}} # this kubectl needs the dynamic loader
    - {name: lib64, hostPath: {path: /usr/lib64}}
{{range .Workers}}
---
apiVersion: v1
kind: Pod
metadata: {name: {{.}}}
spec:
  nodeName: head
  containers: [{name: worker, image: {{$.Image}}, env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]}]
{{end}}`))
