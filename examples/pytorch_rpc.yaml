# cd examples && gorun --job pytorch_rpc.yaml -H node1,node2
name: pytorch-rpc
framework: pytorch
roles:
  ps:
    resources: memory=512M
    command: [pytorch_rpc.py]
  worker:
    replicas: 2
    resources: memory=512M
    command: [pytorch_rpc.py]
