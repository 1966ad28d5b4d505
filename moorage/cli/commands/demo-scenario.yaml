durations: {cluster: 5, busy: 4, node_pool: 4, endpoint: 6, stockout: 7, delete: 2, visibility: 1}
stock:
  - {place: us-central1-a, type: nvidia-l4}
  - {place: us-east-1, type: ml.g5.xlarge}
