{{/*
One of Annals' own processes, with its service account and its disruption budget. It takes a dict:

  root, component, replicas, resources
  args           the command line after `annals`
  port           the container's one port, as a dict of name and number
  scheme         HTTP or HTTPS, for the probes
  readyPath      the path of the readiness probe
  env            further variables
  secrets        Secrets to mount under /etc/annals, as a dict of folders and names
  usesCluster    whether it gets its service account's token
  usesKeyring    whether it gets the keyring
  usesArchive    whether it gets the archive's volume or credentials
  setsArchive    whether it gives a new registry its archive. The other components wait for that
  takesRequests  whether a Service sends it requests
*/}}
{{- define "annals.deployment" -}}
{{- $ := .root -}}
{{- $id := list $ .component -}}
{{- $archive := $.Values.archive -}}
{{- $annotations := and .usesArchive $archive.s3.location | empty | ternary dict $archive.s3.serviceAccountAnnotations -}}
{{ include "annals.accountAndBudget" (append $id $annotations) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "annals.metadata" $id | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  strategy:
    type: RollingUpdate
    {{- if and .usesArchive (include "annals.archiveOnOneNode" $) }}
    # The old pod must let go of the volume first, since the new pod may be on another node.
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
    {{- else }}
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
    {{- end }}
  selector:
    matchLabels:
      {{- include "annals.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "annals.labels" $id | nindent 8 }}
      annotations:
        {{- $default := dict "kubectl.kubernetes.io/default-container" "annals" }}
        {{- merge $default $.Values.pods.annotations | toYaml | nindent 8 }}
    spec:
      {{- include "annals.podBasics" $id | nindent 6 }}
      automountServiceAccountToken: {{ not (empty .usesCluster) }}
      {{- if $archive.enabled }}
      initContainers:
        - name: init
          {{- if not .setsArchive }}
          args: [archive, wait]
          {{- else if $archive.s3.location }}
          args: [archive, init, {{ quote $archive.s3.location }}]
          {{- else }}
          {{- $mebibytes := mul (regexFind "^[0-9]+" $archive.volume.size | atoi) (hasSuffix "Ti" $archive.volume.size | ternary 1048576 1024) }}
          args: [archive, init, {{ include "annals.archiveLocation" $ }}, --archive-max-bytes, {{ div (mul $mebibytes 2) 3 }}MiB]
          {{- end }}
          {{- include "annals.container" . | nindent 10 }}
      {{- end }}
      containers:
        - name: annals
          args: {{ toStrings .args | toJson }}
          {{- include "annals.container" . | nindent 10 }}
          ports:
            - name: {{ .port.name }}
              containerPort: {{ .port.number }}
          startupProbe:
            httpGet: { path: /healthz, port: {{ .port.name }}, scheme: {{ .scheme }} }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: {{ .port.name }}, scheme: {{ .scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: {{ .readyPath }}, port: {{ .port.name }}, scheme: {{ .scheme }} }
            timeoutSeconds: 5
          {{- if .takesRequests }}
          # Requests go on arriving until every node has learnt that the pod is leaving.
          lifecycle:
            preStop:
              exec: { command: [sleep, '5'] }
          {{- end }}
      volumes:
        {{- include "annals.volumes" . | nindent 8 }}
{{- end -}}

{{/* The Secrets of a connection to etcd, as YAML: which holds the authority, and which the certificate under what names. */}}
{{- define "annals.etcdAccess" -}}
{{- if not (include "annals.runsEtcd" .) }}
{{- dict "ca" .Values.etcd.external.caSecret "client" .Values.etcd.external.clientSecret "stem" "tls" | toYaml }}
{{- else if .Values.etcd.tls.clientSecret }}
{{- dict "ca" .Values.etcd.tls.clientSecret "client" .Values.etcd.tls.clientSecret "stem" "tls" | toYaml }}
{{- else }}
{{- $made := printf "%s-etcd-tls" (include "annals.name" .) }}
{{- dict "ca" $made "client" $made "stem" "client" | toYaml }}
{{- end }}
{{- end -}}

{{/* What a pod's init container and its main container share. */}}
{{- define "annals.container" -}}
{{- $ := .root -}}
{{- $etcd := include "annals.etcdAccess" $ | fromYaml -}}
{{- $endpoints := $.Values.etcd.external.endpoints -}}
{{- if include "annals.runsEtcd" $ }}
{{- range include "annals.etcdHosts" $ | splitList " " }}
{{- $endpoints = printf "https://%s:2379" . | append $endpoints }}
{{- end }}
{{- end -}}
image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
{{ include "annals.containerSecurity" $ }}
resources: {{ toJson .resources }}
env:
  - { name: ANNALS_ENDPOINTS, value: {{ join "," $endpoints | quote }} }
  - { name: ANNALS_PREFIX, value: {{ quote $.Values.prefix }} }
  - { name: ANNALS_CACHE_DIR, value: /scratch/cache }
  - { name: TMPDIR, value: /scratch }
  {{- if $etcd.ca }}
  - { name: ANNALS_CA_FILE, value: /etc/annals/etcd/ca.crt }
  {{- end }}
  {{- if $etcd.client }}
  - { name: ANNALS_CERT_FILE, value: /etc/annals/etcd/tls.crt }
  - { name: ANNALS_KEY_FILE, value: /etc/annals/etcd/tls.key }
  {{- end }}
  {{- with and $.Values.etcd.external.endpoints $.Values.etcd.external.userSecret }}
  - { name: ANNALS_USERNAME, valueFrom: { secretKeyRef: { name: {{ quote . }}, key: username } } }
  - { name: ANNALS_PASSWORD, valueFrom: { secretKeyRef: { name: {{ quote . }}, key: password } } }
  {{- end }}
  {{- if .usesKeyring }}
  - { name: ANNALS_KEYRING_FILE, value: /etc/annals/keyring/keyring }
  {{- end }}
  {{- if not .usesArchive }}
  # With its node's role, this process could reach an archive in S3, and be elected to ship it without the memory for that.
  - { name: AWS_EC2_METADATA_DISABLED, value: 'true' }
  {{- end }}
  {{- if $.Values.pods.caConfigMap }}
  - { name: NODE_EXTRA_CA_CERTS, value: /etc/annals/authorities/ca.crt }
  {{- end }}
  {{- range concat (.env | default list) $.Values.pods.env }}
  - {{ toJson . }}
  {{- end }}
{{- with and .usesArchive $.Values.archive.s3.envSecret }}
envFrom:
  - secretRef: { name: {{ quote . }} }
{{- end }}
volumeMounts:
  {{- range include "annals.volumes" . | fromYamlArray }}
  {{- if has .name (list "scratch" "archive") }}
  - { name: {{ .name }}, mountPath: /{{ .name }} }
  {{- else }}
  - { name: {{ .name }}, mountPath: /etc/annals/{{ .name }}, readOnly: true }
  {{- end }}
  {{- end }}
{{- end -}}

{{- define "annals.volumes" -}}
{{- $ := .root -}}
{{- $name := include "annals.name" $ -}}
{{- $etcd := include "annals.etcdAccess" $ | fromYaml -}}
# It holds temporary files, and up to 2 GiB of files that SQL has cached.
- name: scratch
  emptyDir: { sizeLimit: 8Gi }
{{- if or $etcd.ca $etcd.client }}
- name: etcd
  projected:
    sources:
      {{- with $etcd.ca }}
      - secret:
          name: {{ quote . }}
          items: [{ key: ca.crt, path: ca.crt }]
      {{- end }}
      {{- with $etcd.client }}
      - secret:
          name: {{ quote . }}
          items: [{ key: {{ $etcd.stem }}.crt, path: tls.crt }, { key: {{ $etcd.stem }}.key, path: tls.key }]
      {{- end }}
{{- end }}
{{- if .usesKeyring }}
- name: keyring
  secret: { secretName: {{ $.Values.keyring.existingSecret | default (printf "%s-keyring" $name) | quote }} }
{{- end }}
{{- if and .usesArchive (include "annals.archiveOnVolume" $) }}
- name: archive
  persistentVolumeClaim: { claimName: {{ $.Values.archive.volume.existingClaim | default (printf "%s-archive" $name) | quote }} }
{{- end }}
{{- with $.Values.pods.caConfigMap }}
- name: authorities
  configMap: { name: {{ quote . }} }
{{- end }}
{{- range $folder, $secret := .secrets }}
- name: {{ $folder }}
  secret: { secretName: {{ quote $secret }} }
{{- end }}
{{- end -}}
