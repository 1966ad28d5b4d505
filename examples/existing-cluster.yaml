# Eight A100s for a day, on a cluster that this stack does not own and never changes.
name: fine-tune
project: demo-project
ttl: 24h
limits: {gpus: 8}
resources:
  trainers:
    kind: gke.node_pool
    cluster: {name: research, location: us-central1}
    nodes: 2
    candidates:
      - {gpu: nvidia-a100-80gb, count: 4}
      - {gpu: nvidia-tesla-a100, count: 4}
    taints: ["team=speech:NoSchedule"]
    disk: {size_gb: 500}
    placement: {wait: 6h}
    api:
      config: {gvnic: {enabled: true}}
