# An expanded Deployment Manager config: a two-zone cluster, two more pools, an account, an address.
resources:
  - name: vision-nodes
    type: iam.v1.serviceAccount
    properties:
      accountId: vision-nodes
      displayName: Nodes of the vision cluster

  - name: vision
    type: gcp-types/container-v1beta1:projects.locations.clusters
    properties:
      parent: projects/demo-project/locations/us-central1-a
      cluster:
        name: vision
        locations: [us-central1-a, us-central1-b]
        releaseChannel: {channel: REGULAR}
        resourceLabels: {cost_centre: "4100"}
        workloadIdentityConfig:
          identityNamespace: demo-project.svc.id.goog
        addonsConfig:
          istioConfig: {disabled: true}
          httpLoadBalancing: {disabled: false}
        nodePools:
          - name: base
            initialNodeCount: 1
            config:
              machineType: e2-standard-4
              serviceAccount: $(ref.vision-nodes.email)
          - name: decoders
            initial_node_count: 1
            locations: [us-central1-b]
            config:
              machine_type: n2-standard-8
              service_account: vision-nodes@demo-project.iam.gserviceaccount.com
              spot: true

  - name: vision-gpus
    type: container.v1.nodePool
    properties:
      zone: us-central1-a
      clusterId: $(ref.vision.name)
      nodePool:
        name: gpus
        initialNodeCount: 1
        autoscaling: {enabled: true, minNodeCount: 1, maxNodeCount: 3}
        management: {autoRepair: true}
        config:
          machineType: n1-standard-8
          diskSizeGb: 200
          serviceAccount: $(ref.vision-nodes.email)
          accelerators:
            - {acceleratorType: nvidia-tesla-t4, acceleratorCount: 1}
          taints:
            - {key: workload, value: vision, effect: NO_SCHEDULE}
          workloadMetadataConfig: {nodeMetadata: GKE_METADATA_SERVER}

  - name: vision-ingress
    type: compute.v1.globalAddress
    properties:
      description: Public entry to the vision service
