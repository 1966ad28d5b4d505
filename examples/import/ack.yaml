# Manifests of AWS Controllers for Kubernetes: all five kinds, as one list.
apiVersion: v1
kind: List
items:
  - apiVersion: sagemaker.services.k8s.aws/v1alpha1
    kind: Model
    metadata:
      name: summariser
      annotations: &region {services.k8s.aws/region: us-west-2}
    spec:
      modelName: summariser-3
      executionRoleARN: arn:aws:iam::123456789012:role/sagemaker
      vpcConfig:
        securityGroupIDs: [sg-0a1b2c3d]
        subnets: [subnet-0a1b2c3d, subnet-4e5f6a7b]
      primaryContainer:
        image: 123456789012.dkr.ecr.us-west-2.amazonaws.com/summariser:3
        environment: {MAX_TOKENS: "2048"}
        modelDataSource:
          s3DataSource:
            s3URI: s3://demo-models-west/summariser/
            s3DataType: S3Prefix
            compressionType: None

  - apiVersion: sagemaker.services.k8s.aws/v1alpha1
    kind: EndpointConfig
    metadata: {name: summariser, annotations: *region}
    spec:
      endpointConfigName: summariser-3
      productionVariants:
        - variantName: AllTraffic
          modelName: summariser-3
          instanceType: ml.g5.2xlarge
          initialInstanceCount: 2
          containerStartupHealthCheckTimeoutInSeconds: 900
          routingConfig: {routingStrategy: LEAST_OUTSTANDING_REQUESTS}

  - apiVersion: sagemaker.services.k8s.aws/v1alpha1
    kind: Endpoint
    metadata: {name: summariser, annotations: *region}
    spec:
      endpointName: summariser
      endpointConfigName: summariser-3
      tags:
        - {key: team, value: docs}
      deploymentConfig:
        blueGreenUpdatePolicy:
          terminationWaitInSeconds: 120
          trafficRoutingConfiguration:
            type_: CANARY
            canarySize: {type_: CAPACITY_PERCENT, value: 50}
            waitIntervalInSeconds: 300

  - apiVersion: applicationautoscaling.services.k8s.aws/v1alpha1
    kind: ScalableTarget
    metadata: {name: summariser, annotations: *region}
    spec:
      serviceNamespace: sagemaker
      scalableDimension: sagemaker:variant:DesiredInstanceCount
      resourceID: endpoint/summariser/variant/AllTraffic
      minCapacity: 2
      maxCapacity: 5

  - apiVersion: applicationautoscaling.services.k8s.aws/v1alpha1
    kind: ScalingPolicy
    metadata: {name: summariser-load, annotations: *region}
    spec:
      policyName: load
      policyType: TargetTrackingScaling
      serviceNamespace: sagemaker
      scalableDimension: sagemaker:variant:DesiredInstanceCount
      resourceID: endpoint/summariser/variant/AllTraffic
      targetTrackingScalingPolicyConfiguration:
        targetValue: 12.5
        scaleOutCooldown: 60
        predefinedMetricSpecification:
          predefinedMetricType: SageMakerVariantInvocationsPerInstance
