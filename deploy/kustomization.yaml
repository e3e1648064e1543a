# The mirror alone, for an etcd that you run. The Helm chart in chart/ installs everything.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - mirror.yaml
images:
  # No image is published. Build the Dockerfile, push it, and name it here.
  - name: annals
    newName: annals
    newTag: 0.2.0
