# Everything that `annals mirror` needs of a cluster. It only reads.
apiVersion: v1
kind: Namespace
metadata:
  name: annals
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: annals-mirror
  namespace: annals
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: annals-mirror
rules:
  # The UID of this namespace identifies the cluster.
  - apiGroups: ['']
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # Every kind, so that the mirror also records those that are installed later. This includes Secrets. The mirror
  # withholds their values, but Kubernetes cannot grant a list without them.
  # To grant less, name groups and kinds here, and pass --exclude secrets. `annals kinds` then lists the rest.
  - apiGroups: ['*']
    resources: ['*']
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: annals-mirror
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: annals-mirror
subjects:
  - kind: ServiceAccount
    name: annals-mirror
    namespace: annals
