# A model endpoint for one pull request. CI gives it a name of its own.
name: preview
ttl: 8h  # If nothing else deletes it, `moorage reap` does.
variables:
  tag: latest
resources:
  chat:
    kind: sagemaker.endpoint
    model:
      image: 123456789012.dkr.ecr.us-east-1.amazonaws.com/chat:${var.tag}
      role: arn:aws:iam::123456789012:role/sagemaker
    candidates:
      - {region: us-east-1, instance_types: [ml.g5.xlarge, ml.g6.xlarge]}
