{{- $name := include "annals.name" . }}
{{- if .Values.monitoring.serviceMonitor }}
{{- $components := list "mirror" }}
{{- range keys .Values.notifications.channels | sortAlpha }}
{{- $components = printf "notify-%s" . | append $components }}
{{- end }}
{{- range $components }}
apiVersion: v1
kind: Service
metadata:
  {{- include "annals.metadata" (list $ .) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "annals.selector" (list $ .) | nindent 4 }}
  ports:
    - { name: metrics, port: 8080, targetPort: metrics }
---
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "annals.labels" (list . "") | fromYaml | merge (deepCopy .Values.monitoring.labels) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "annals.selector" (list . "") | nindent 6 }}
  endpoints:
    - port: metrics
    - port: web
      authorization:
        credentials: { name: {{ include "annals.tokenSecret" . | quote }}, key: metrics-token }
      {{- with .Values.gateway.tlsSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ $name }}-gateway.{{ $.Release.Namespace }}.svc
        ca:
          secret: { name: {{ quote . }}, key: ca.crt }
      {{- end }}
{{- end }}
{{- if .Values.monitoring.alerts }}
{{- $ours := printf `namespace="%s",job=~"%s-(etcd|gateway|mirror|notify-.+)"` .Release.Namespace $name }}
{{- $rules := .Files.Get "alerts.yaml" | replace `job=~".*annals.*"` $ours | fromYaml }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "annals.labels" (list . "") | fromYaml | merge (deepCopy .Values.monitoring.labels) | toJson }}
spec:
  groups:
    {{- range $rules.groups }}
    {{- if or (ne .name "annals-names") (include "annals.runsAudit" $) }}
    {{- list . | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
