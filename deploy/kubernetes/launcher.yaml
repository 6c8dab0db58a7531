apiVersion: apps/v1
kind: Deployment
metadata: {name: launcher, namespace: bisectrix-workers}
spec:
  # Two at once could both start the last worker under the cap.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: launcher}
  template:
    metadata:
      labels: {app: launcher}
    spec:
      serviceAccountName: launcher
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: launcher
          image: bisectrix
          imagePullPolicy: IfNotPresent
          args: [launch, kubernetes, --namespace=bisectrix-workers, --max-workers=4, --pools=/etc/bisectrix/pools.toml]
          env:
            - {name: BISECTRIX_URL, value: "http://server.bisectrix:8080"}
            - {name: BISECTRIX_IMAGE, value: bisectrix}
            - name: BISECTRIX_TOKEN
              valueFrom:
                secretKeyRef: {name: bisectrix-worker, key: token}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: pools, mountPath: /etc/bisectrix}
            # kubectl keeps a cache here.
            - {name: home, mountPath: /var/lib/bisectrix}
      volumes:
        - name: pools
          configMap: {name: pools}
        - {name: home, emptyDir: {}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: launcher, namespace: bisectrix-workers}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: launcher, namespace: bisectrix-workers}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, list, delete]}
  # A pod's status says why a worker waits, or why it failed.
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: launcher, namespace: bisectrix-workers}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: launcher}
subjects:
  - {kind: ServiceAccount, name: launcher, namespace: bisectrix-workers}
