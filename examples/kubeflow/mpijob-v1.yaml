# For training-operator, and mpi-operator up to 0.3. gorun reads the workers from /etc/mpi/hostfile,
# waits for them, and reaches them with /etc/mpi/kubexec.sh. They need neither sshd nor gorun.
apiVersion: kubeflow.org/v1
kind: MPIJob
metadata:
  name: train
spec:
  slotsPerWorker: 2
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: mpi
              image: gorun-example # see Dockerfile
              command: [gorun, train.py]
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: mpi
              image: gorun-example
