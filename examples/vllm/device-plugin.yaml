# EKS's GPU images have the driver, but only this tells Kubernetes of the GPUs.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nvidia-device-plugin
spec:
  selector:
    matchLabels: {app: nvidia-device-plugin}
  template:
    metadata:
      labels: {app: nvidia-device-plugin}
    spec:
      nodeSelector: {moorage-key: gpus}
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      containers:
        - name: plugin
          image: nvcr.io/nvidia/k8s-device-plugin:v0.17.1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: sockets, mountPath: /var/lib/kubelet/device-plugins}
      volumes:
        - name: sockets
          hostPath: {path: /var/lib/kubelet/device-plugins}
