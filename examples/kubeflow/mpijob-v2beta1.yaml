# For mpi-operator 0.3 and later. gorun reads the workers from /etc/mpi/hostfile, waits for them,
# and logs in with the key that the operator mounts. They run sshd, and need no gorun.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: train
spec:
  slotsPerWorker: 2
  runPolicy:
    cleanPodPolicy: Running
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: gorun-example # see Dockerfile
              command: [gorun, train.py]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: gorun-example
