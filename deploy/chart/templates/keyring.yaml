{{- if not .Values.keyring.existingSecret }}
{{- $kept := include "annals.keptSecret" (list . "keyring") | fromYaml }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "annals.metadata" (list . "keyring") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
# A tool that renders the chart without asking the cluster makes a new key each time. The cluster then refuses that key,
# where it would otherwise replace the one that history is encrypted with.
immutable: true
data:
  keyring: {{ $kept.keyring | default (randBytes 32 | b64enc) | quote }}
{{- end }}
