{{- /* The mistakes that values.schema.json cannot put into words. This file renders nothing. */ -}}
{{- $values := .Values }}
{{- if or (gt (len (include "annals.name" .)) 30) (not (regexMatch "^[a-z][a-z0-9-]*$" (include "annals.name" .))) }}
{{- fail (printf "The names of Services would begin with %s. Choose a release name that makes this at most 30 letters, digits and dashes, starting with a letter." (include "annals.name" .)) }}
{{- end }}
{{- if and (gt (int $values.gateway.replicas) 1) (include "annals.archiveOnOneNode" .) }}
{{- fail "More than one gateway needs an archive that all of them can reach. Set archive.s3.location, or archive.volume.shared for a ReadWriteMany volume." }}
{{- end }}
{{- if and $values.archive.s3.location (not $values.archive.enabled) }}
{{- fail "archive.s3.location does nothing while archive.enabled is false. Remove one of them." }}
{{- end }}
{{- if ne (empty $values.signIn.issuer) (empty $values.signIn.clientId) }}
{{- fail "Sign-in needs both signIn.issuer and signIn.clientId." }}
{{- end }}
{{- if ne (empty $values.etcd.tls.serverSecret) (empty $values.etcd.tls.clientSecret) }}
{{- fail "Your own certificates for etcd need both etcd.tls.serverSecret and etcd.tls.clientSecret." }}
{{- end }}
{{- with $values.etcd.external }}
{{- if and (not .endpoints) (or .caSecret .clientSecret .userSecret) }}
{{- fail "etcd.external names a Secret but no endpoints. Set etcd.external.endpoints." }}
{{- end }}
{{- end }}
{{- if and $values.gateway.existingTokenSecret $values.gateway.tokens }}
{{- fail "gateway.existingTokenSecret replaces gateway.tokens. Put those entries in the Secret's tokens.yaml." }}
{{- end }}
{{- if and $values.monitoring.alerts (not $values.monitoring.serviceMonitor) }}
{{- fail "monitoring.alerts needs the metrics that monitoring.serviceMonitor collects. Turn that on too." }}
{{- end }}
