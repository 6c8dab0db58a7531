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
      # Kubernetes unmasks /proc only for a pod with a user namespace.
      hostUsers: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}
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
            limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            # The sandbox makes namespaces and mounts its own /proc, which a container's defaults forbid.
            procMount: Unmasked
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
          volumeMounts:
            - {name: home, mountPath: /var/lib/bisectrix}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Gi}
