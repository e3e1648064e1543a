{{- if not .Values.gateway.existingTokenSecret }}
{{- $kept := include "annals.keptSecret" (list . "token") | fromYaml }}
{{- $first := get $kept "token" | b64dec | default (randAlphaNum 40) }}
{{- $metrics := get $kept "metrics-token" | b64dec | default (randAlphaNum 40) }}
{{- $tokens := list (dict "name" "prometheus" "sha256" (sha256sum $metrics) "paths" list) }}
{{- if .Values.gateway.firstToken }}
{{- $tokens = append $tokens (dict "name" "first-token" "sha256" (sha256sum $first)) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "annals.metadata" (list . "gateway" "token") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  {{- if .Values.gateway.firstToken }}
  token: {{ b64enc $first | quote }}
  {{- end }}
  metrics-token: {{ b64enc $metrics | quote }}
  tokens.yaml: {{ concat $tokens .Values.gateway.tokens | toJson | b64enc | quote }}
{{- end }}
