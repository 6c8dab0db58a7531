# docs/clusters.md has the steps, and the Secrets to make.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespaces.yaml, postgres.yaml, server.yaml, launcher.yaml, worker.yaml]

images:
  - name: bisectrix
    # Where you pushed the image, as registry.example.org/bisectrix. Add a `newTag` too.
    newName: bisectrix

replicas:
  # Workers that hold all the NVIDIA GPUs of a node, all the time. Their pods are privileged.
  - name: worker-nvidia
    count: 0

configMapGenerator:
  - name: pools
    namespace: bisectrix-workers
    files: [pools.toml]

# The launcher starts workers from its own image.
replacements:
  - source: {kind: Deployment, name: launcher, fieldPath: spec.template.spec.containers.0.image}
    targets:
      - select: {kind: Deployment, name: launcher}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=BISECTRIX_IMAGE].value"]
