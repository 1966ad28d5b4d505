# A GKE cluster with a GPU pool that takes whichever capacity exists.
#   moorage up examples/gpu-pool.yaml --var project=my-project --var size=4
name: inference
project: ${var.project}
variables:
  project: demo-project
  size: 2
resources:
  nodes:
    kind: gcp.service_account
    roles: [roles/container.defaultNodeServiceAccount]

  main:
    kind: gke.cluster
    locations: [us-central1-a]
    channel: regular
    service_account: ${nodes.email}

  gpus:
    kind: gke.node_pool
    cluster: main
    nodes: ${var.size}
    autoscaling: {min: 1, max: 8}
    candidates:  # L4s in every zone on spot, then on demand, then T4s wherever they are sold.
      - {gpu: nvidia-l4, zones: [us-central1-a, us-central1-b], capacity: [spot, on-demand]}
      - {gpu: nvidia-tesla-t4, machine: n1-standard-8}
    placement: {race: 2, patience: 5m, wait: 2h}
