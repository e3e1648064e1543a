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
  - apiGroups: ['']
    resources: [namespaces, nodes, services, pods, configmaps, persistentvolumeclaims]
    verbs: [list, watch]
  # The mirror withholds their values, but Kubernetes cannot grant a list without them.
  # To do without Secrets, delete this rule and pass --exclude secrets.
  - apiGroups: ['']
    resources: [secrets]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses, ingressclasses, servicecidrs]
    verbs: [list, watch]
  # Add list and watch for each kind that you name with --resource.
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
