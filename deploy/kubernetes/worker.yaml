# Workers that stay, and keep their cache. kustomization.yaml says how many.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: worker-nvidia, namespace: bisectrix-workers}
spec:
  serviceName: worker-nvidia
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: worker-nvidia}
  template:
    metadata:
      labels: {app: worker-nvidia}
    spec:
      automountServiceAccountToken: false
      # The pod's own first process then reaps what a killed sandbox leaves.
      shareProcessNamespace: true
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
      affinity:
        # Each uses every GPU of its node.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: worker-nvidia}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          image: bisectrix
          imagePullPolicy: IfNotPresent
          args: [worker, --memory=12GiB]
          env:
            - {name: BISECTRIX_URL, value: "http://server.bisectrix:8080"}
            - name: BISECTRIX_TOKEN
              valueFrom:
                secretKeyRef: {name: bisectrix-worker, key: token}
          resources:
            # Ask for all of the node's GPUs, so that no other pod is given one.
            limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            # The sandbox needs an unmasked /proc. The other way to one is a pod with a user namespace, which NVIDIA's
            # container toolkit cannot start. The worker is not root, so it still holds no capability.
            privileged: true
          volumeMounts:
            - {name: home, mountPath: /var/lib/bisectrix}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
