{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $everyPod := include "annals.selector" (list . "") | fromYaml }}
{{- $scrapers := and .Values.monitoring.serviceMonitor $policy.metricsFrom }}
# Nothing reaches a pod of this release unless a rule here allows it. Only etcd's own connections are limited, because
# the chart cannot know the addresses of the API server, the sign-in provider, S3 or a notification's receiver.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "annals.metadata" (list . "" "all") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{ toJson $everyPod }}
  policyTypes: [Ingress]
  {{- with $scrapers }}
  ingress:
    - from: {{ toJson . }}
      ports: [{ port: 8080 }, { port: 2381 }]
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "annals.metadata" (list . "gateway") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "annals.selector" (list . "gateway") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8080 }]
      {{- with $policy.gatewayFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- if include "annals.runsAudit" . }}
---
# The API server is no pod that a policy could name. The receiver asks every caller for its secret.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "annals.metadata" (list . "audit") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "annals.selector" (list . "audit") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: 8443 }]
{{- end }}
{{- if include "annals.runsEtcd" . }}
{{- $members := dict "matchLabels" (include "annals.selector" (list . "etcd") | fromYaml) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "annals.metadata" (list . "etcd") | nindent 2 }}
spec:
  podSelector: {{ toJson $members }}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: {{ dict "podSelector" (dict "matchLabels" $everyPod) | prepend $policy.etcdFrom | toJson }}
      ports: [{ port: 2379 }]
    - from: [{ podSelector: {{ toJson $members }} }]
      ports: [{ port: 2380 }]
  egress:
    - to: [{ podSelector: {{ toJson $members }} }]
      ports: [{ port: 2379 }, { port: 2380 }]
    # OpenShift's name servers listen on 5353.
    - ports: [{ port: 53, protocol: UDP }, { port: 53 }, { port: 5353, protocol: UDP }, { port: 5353 }]
{{- end }}
{{- end }}
