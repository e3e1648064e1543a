{{- range $name, $channel := .Values.notifications.channels }}
{{- $env := list
  (dict "name" "ANNALS_NOTIFY_URL" "valueFrom" (dict "secretKeyRef" (dict "name" $channel.secret "key" "url")))
  (dict "name" "ANNALS_NOTIFY_SECRET" "valueFrom" (dict "secretKeyRef" (dict "name" $channel.secret "key" "signing-secret" "optional" true)))
}}
{{- with include "annals.publicUrl" $ }}
{{- $env = append $env (dict "name" "ANNALS_NOTIFY_PAGE" "value" .) }}
{{- end }}
---
{{- /* One replica is enough, since a new pod goes on where the last one stopped. */}}
{{ include "annals.deployment" (dict
  "root" $
  "component" (printf "notify-%s" $name)
  "replicas" 1
  "resources" $.Values.notifications.resources
  "args" (concat (list "notify" $name "--listen" "0.0.0.0:8080") ($channel.args | default list))
  "port" (dict "name" "metrics" "number" 8080)
  "scheme" "HTTP"
  "readyPath" "/readyz"
  "env" $env
  "usesKeyring" true
  "usesArchive" (not (include "annals.archiveOnOneNode" $))
) }}
{{- end }}
