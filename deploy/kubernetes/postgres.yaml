# With a Postgres of your own, leave this file out and change DATABASE_URL in server.yaml.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres, namespace: bisectrix}
spec:
  serviceName: postgres
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17-trixie
          env:
            - {name: POSTGRES_USER, value: bisectrix}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: bisectrix-server, key: postgres-password}
            # initdb wants a folder that it owns, which a volume's root is not.
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=bisectrix]
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata: {name: postgres, namespace: bisectrix}
spec:
  clusterIP: None
  selector: {app: postgres}
  ports:
    - port: 5432
---
# Builds have the workers' network.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: postgres, namespace: bisectrix}
spec:
  podSelector:
    matchLabels: {app: postgres}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: server}
