# cd examples && gorun --job tensorflow_ps.yaml -H node1,node2
name: tensorflow-ps
framework: tensorflow
roles:
  chief:
    command: [tensorflow_ps.py]
  ps:
    resources: memory=1G
    command: [tensorflow_ps.py]
  worker:
    replicas: 2
    resources: memory=1G
    command: [tensorflow_ps.py]
    service: true # they run what the chief sends, and never end by themselves
