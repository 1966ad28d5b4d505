# An EKS cluster with a GPU node group that takes whichever capacity exists.
# Put in your own roles and subnets; these are the simulator's.
#   moorage up examples/eks-gpu.yaml --simulate
name: training
variables:
  cluster_role: arn:aws:iam::123456789012:role/eks-cluster
  node_role: arn:aws:iam::123456789012:role/eks-nodes
  size: 2
resources:
  main:
    kind: eks.cluster
    role: ${var.cluster_role}
    locations:  # If the first region has no GPUs, the cluster is made again in the second.
      - {region: us-east-1, subnets: [subnet-us-east-1a, subnet-us-east-1b]}
      - {region: us-west-2, subnets: [subnet-us-west-2a, subnet-us-west-2b]}

  system:  # An EKS cluster has no nodes of its own, and CoreDNS needs some.
    kind: eks.node_group
    cluster: main
    role: ${var.node_role}
    candidates: m6i.large

  gpus:
    kind: eks.node_group
    cluster: main
    role: ${var.node_role}
    nodes: ${var.size}
    autoscaling: {min: 1, max: 8}
    taints: nvidia.com/gpu=present:NoSchedule
    candidates:  # L4s or A10Gs on spot in every zone, then each type on demand.
      - {instance_types: [g6.xlarge, g5.xlarge], pooled: true, capacity: spot}
      - {instance_types: [g6.xlarge, g5.xlarge]}
    placement: {patience: 5m, wait: 2h}
