# Manifests of the SageMaker operator: an endpoint with two variants, and two policies on one.
apiVersion: sagemaker.aws.amazon.com/v1
kind: HostingDeployment
metadata:
  name: ranker
  namespace: search
spec:
  region: us-east-1
  endpointName: ranker
  tags:
    - {key: team, value: search}
  productionVariants:
    - variantName: current
      modelName: v7
      instanceType: ml.g5.xlarge
      initialInstanceCount: 2
      initialVariantWeight: 9
    - variantName: trial
      modelName: v8
      instanceType: ml.g5.xlarge
      initialInstanceCount: 1
      initialVariantWeight: 1
  models:
    - name: v7
      executionRoleArn: arn:aws:iam::123456789012:role/sagemaker
      primaryContainer: ranker
      containers:
        - containerHostname: ranker
          image: 123456789012.dkr.ecr.us-east-1.amazonaws.com/ranker:7
          modelDataUrl: s3://demo-models/ranker-7.tar.gz
          environment:
            - {name: BATCH, value: "32"}
    - name: v8
      executionRoleArn: arn:aws:iam::123456789012:role/sagemaker
      enableNetworkIsolation: true
      containers:
        - containerHostname: ranker
          image: 123456789012.dkr.ecr.us-east-1.amazonaws.com/ranker:8
          modelDataUrl: s3://demo-models/ranker-8.tar.gz
---
apiVersion: sagemaker.aws.amazon.com/v1
kind: HostingAutoscalingPolicy
metadata:
  name: ranker-load
  namespace: search
spec:
  region: us-east-1
  resourceId:
    - {endpointName: ranker, variantName: current}
  minCapacity: 2
  maxCapacity: 6
  targetTrackingScalingPolicyConfiguration:
    targetValue: 400
    scaleInCooldown: 600
    predefinedMetricSpecification:
      predefinedMetricType: SageMakerVariantInvocationsPerInstance
---
apiVersion: sagemaker.aws.amazon.com/v1
kind: HostingAutoscalingPolicy
metadata:
  name: ranker-gpu
  namespace: search
spec:
  region: us-east-1
  resourceId:
    - {endpointName: ranker, variantName: current}
  policyName: gpu
  minCapacity: 2
  maxCapacity: 6
  targetTrackingScalingPolicyConfiguration:
    targetValue: 60
    customizedMetricSpecification:
      namespace: /aws/sagemaker/Endpoints
      metricName: GPUUtilization
      statistic: Average
      dimensions:
        - {name: EndpointName, value: ranker}
        - {name: VariantName, value: current}
