{{/* The part of a pod's spec that all components share. It takes a list of the root context and the component. */}}
{{- define "annals.podBasics" -}}
{{- $ := first . -}}
serviceAccountName: {{ include "annals.name" $ }}-{{ last . }}
# A Service named annals would otherwise set variables that start with ANNALS_.
enableServiceLinks: false
securityContext:
  {{- $fixed := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") "fsGroupChangePolicy" "OnRootMismatch" }}
  {{- merge (deepCopy $.Values.pods.securityContext) $fixed | toYaml | nindent 2 }}
topologySpreadConstraints:
  {{- $selector := include "annals.selector" . }}
  {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - maxSkew: 1
    topologyKey: {{ . }}
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- $selector | nindent 8 }}
  {{- end }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $field := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values.pods $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "annals.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{/* A component's service account and disruption budget. It takes the root, the component and the account's annotations. */}}
{{- define "annals.accountAndBudget" -}}
{{- $id := slice . 0 2 -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "annals.metadata" $id | nindent 2 }}
  {{- with last . }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "annals.metadata" $id | nindent 2 }}
spec:
  maxUnavailable: 1
  # A pod that is not ready serves nobody, so it need not hold up the draining of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "annals.selector" $id | nindent 6 }}
{{- end -}}

{{/* A ClusterRole for a component's service account. It takes the root, the component and the rules. */}}
{{- define "annals.clusterRole" -}}
{{- $ := first . -}}
{{- $component := index . 1 -}}
{{- $name := printf "%s.%s" (include "annals.clusterName" $) $component -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "annals.labels" . | nindent 4 }}
rules:
  {{- last . | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "annals.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "annals.name" $ }}-{{ $component }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end -}}
