{{- /* The UID of kube-system identifies the cluster. */}}
{{- $identity := dict "apiGroups" (list "") "resources" (list "namespaces") "resourceNames" (list "kube-system") "verbs" (list "get") }}
{{ include "annals.clusterRole" (list . "mirror" (prepend .Values.mirror.rules $identity)) }}
---
{{ include "annals.deployment" (dict
  "root" .
  "component" "mirror"
  "replicas" .Values.mirror.replicas
  "resources" .Values.mirror.resources
  "args" (concat (list "mirror" "--listen" "0.0.0.0:8080") .Values.mirror.args)
  "port" (dict "name" "metrics" "number" 8080)
  "scheme" "HTTP"
  "readyPath" "/readyz"
  "usesCluster" true
  "usesKeyring" true
) }}
