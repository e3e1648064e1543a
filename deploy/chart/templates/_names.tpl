{{/* What the name of each of the release's objects begins with. */}}
{{- define "annals.name" -}}
{{- contains "annals" .Release.Name | ternary .Release.Name (printf "%s-annals" .Release.Name) -}}
{{- end -}}

{{/* The same for objects outside namespaces, where two releases may have one name. */}}
{{- define "annals.clusterName" -}}
{{- include "annals.name" . }}.{{ .Release.Namespace -}}
{{- end -}}

{{/* The templates below take a list of the root context and a component, such as "mirror". */}}

{{- define "annals.selector" -}}
app.kubernetes.io/name: annals
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with index . 1 }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "annals.labels" -}}
{{ include "annals.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end -}}

{{/* An object's name, namespace and labels. A third item is the end of its name, where that is not the component. */}}
{{- define "annals.metadata" -}}
name: {{ include "annals.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "annals.labels" . | nindent 2 }}
{{- end -}}

{{/* The templates below take the root context, and give an empty text for no. */}}

{{- define "annals.runsEtcd" -}}
{{- if not .Values.etcd.external.endpoints }}yes{{ end -}}
{{- end -}}

{{- define "annals.runsAudit" -}}
{{- if or .Values.audit.admission .Values.audit.url }}yes{{ end -}}
{{- end -}}

{{- define "annals.archiveOnVolume" -}}
{{- if and .Values.archive.enabled (not .Values.archive.s3.location) }}yes{{ end -}}
{{- end -}}

{{- define "annals.archiveOnOneNode" -}}
{{- if and (include "annals.archiveOnVolume" .) (not .Values.archive.volume.shared) }}yes{{ end -}}
{{- end -}}

{{- define "annals.authorizesByCluster" -}}
{{- if or (eq .Values.gateway.authorize "kubernetes") (and .Values.signIn.issuer (not .Values.gateway.authorize)) }}yes{{ end -}}
{{- end -}}

{{/* It is a folder within the volume, whose root may belong to another user and hold lost+found. */}}
{{- define "annals.archiveLocation" -}}
{{- .Values.archive.s3.location | default "/archive/history" -}}
{{- end -}}

{{- define "annals.publicUrl" -}}
{{- if .Values.gateway.publicUrl }}{{ .Values.gateway.publicUrl }}
{{- else if .Values.ingress.host }}https://{{ .Values.ingress.host }}
{{- end -}}
{{- end -}}

{{- define "annals.tokenSecret" -}}
{{- .Values.gateway.existingTokenSecret | default (printf "%s-token" (include "annals.name" .)) -}}
{{- end -}}

{{/* The host names of etcd's members, separated by spaces. */}}
{{- define "annals.etcdHosts" -}}
{{- $etcd := printf "%s-etcd" (include "annals.name" .) -}}
{{- range until 3 }}{{ if . }} {{ end }}{{ $etcd }}-{{ . }}.{{ $etcd }}.{{ $.Release.Namespace }}.svc{{ end -}}
{{- end -}}

{{/* The data, as YAML, of a Secret that an earlier install or upgrade made. It takes the root and the name's end. */}}
{{- define "annals.keptSecret" -}}
{{- $name := printf "%s-%s" (include "annals.name" (first .)) (last .) -}}
{{- (lookup "v1" "Secret" (first .).Release.Namespace $name).data | default dict | toYaml -}}
{{- end -}}
