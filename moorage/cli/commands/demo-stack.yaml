name: demo
project: demo-project
resources:
  nodes:
    kind: gcp.service_account
    roles: [roles/container.defaultNodeServiceAccount]

  cluster:
    kind: gke.cluster
    locations: [us-central1-a]
    service_account: ${nodes.email}

  gpus:
    kind: gke.node_pool
    cluster: cluster
    nodes: 2
    candidates:
      - {gpu: nvidia-l4, zones: [us-central1-a, us-central1-b], capacity: spot}
    placement: {race: 2}
    keep: {heal: 1s}   # 30s by default

  chat:
    kind: sagemaker.endpoint
    name: chat
    model:
      role: arn:aws:iam::123456789012:role/sagemaker
      image: 123456789012.dkr.ecr.us-east-1.amazonaws.com/chat:1
    candidates:
      - {region: us-east-1, instance_types: [ml.g5.xlarge]}
      - region: us-west-2
        instance_types: [ml.g5.xlarge]
        model: {image: 123456789012.dkr.ecr.us-west-2.amazonaws.com/chat:1}

  scaling:
    kind: sagemaker.scaling
    endpoint: chat
    min: 1
    max: 4
    policies:
      - {name: load, target: 70, metric: SageMakerVariantInvocationsPerInstance}
