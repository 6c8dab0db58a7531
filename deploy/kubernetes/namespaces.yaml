apiVersion: v1
kind: Namespace
metadata:
  name: bisectrix
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Whoever may create Jobs in a namespace can read its Secrets, so the launcher's is apart from the server's.
apiVersion: v1
kind: Namespace
metadata:
  name: bisectrix-workers
  labels:
    # No stricter level allows the unconfined seccomp and AppArmor profiles that the sandbox needs.
    pod-security.kubernetes.io/enforce: privileged
