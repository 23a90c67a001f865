# A job in Submarine's own format:
#
#     cd examples && gorun --job submarine.yaml -H node1,node2
spec:
  name: regression
  job_type: training
  framework: PyTorch
configs:
  wait_job_finish: true
  envs:
    PYTHONDONTWRITEBYTECODE: "1"
roles:
  worker:
    replicas: 2
    resources: memory=1024M,vcores=1
    launch_cmd: python pytorch_tony.py
