apiVersion: apps/v1
kind: Deployment
metadata: {name: server, namespace: bisectrix}
spec:
  # More than one server needs a shared BISECTRIX_STORE in place of the volume.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: bisectrix
          imagePullPolicy: IfNotPresent
          args: [serve, --listen=0.0.0.0:8080, --workers=0, --store-size=80GiB]
          env:
            - {name: DATABASE_URL, value: "postgres://bisectrix@postgres/bisectrix"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: bisectrix-server, key: postgres-password}
            - name: BISECTRIX_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: bisectrix-server, key: admin-token}
          ports:
            - {name: http, containerPort: 8080}
          # It is no liveness probe, since it also fails while Postgres is away.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/bisectrix}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: home
          persistentVolumeClaim: {claimName: server}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: server, namespace: bisectrix}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata: {name: server, namespace: bisectrix}
spec:
  selector: {app: server}
  ports:
    - {port: 8080, targetPort: http}
