{{- if and (include "annals.archiveOnVolume" .) (not .Values.archive.volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "annals.metadata" (list . "archive") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  accessModes: [{{ .Values.archive.volume.shared | ternary "ReadWriteMany" "ReadWriteOnce" }}]
  {{- with .Values.archive.volume.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.archive.volume.size }}
{{- end }}
