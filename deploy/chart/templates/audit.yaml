{{- if include "annals.runsAudit" . }}
{{- $id := list . "audit" }}
{{- $name := printf "%s-audit" (include "annals.name" .) }}
{{- $audit := .Values.audit }}
{{- $hosts := list (printf "%s.%s.svc" $name .Release.Namespace) (urlParse $audit.url).hostname | compact | uniq }}

{{- /* The certificate is made again only when it lacks a host, since the API server must then be told of it anyway. */}}
{{- $data := include "annals.keptSecret" $id | fromYaml }}
{{- $covered := get $data "hosts" | b64dec | splitList " " }}
{{- if gt (concat $covered $hosts | uniq | len) (len $covered) }}
{{- $addresses := list }}
{{- $names := list }}
{{- range $hosts }}
{{- if regexMatch "^[0-9.]+$" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $names = append $names . }}{{ end }}
{{- end }}
{{- $ca := genCA "annals-audit-ca" 3650 }}
{{- $server := genSignedCert $name $addresses $names 3650 $ca }}
{{- range $key, $text := dict "ca.crt" $ca.Cert "tls.crt" $server.Cert "tls.key" $server.Key "hosts" (join " " $hosts) }}
{{- $_ := set $data $key (b64enc $text) }}
{{- end }}
{{- end }}
{{- /* Kubernetes takes no capital letter in the path of a webhook's Service. */}}
{{- $_ := set $data "secret" ($data.secret | default (randAlphaNum 40 | lower | b64enc)) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "annals.metadata" $id | nindent 2 }}
  annotations:
    # The API server's own files may name the authority and the secret.
    helm.sh/resource-policy: keep
data:
  {{- toYaml $data | nindent 2 }}
---
{{ include "annals.deployment" (dict
  "root" .
  "component" "audit"
  "replicas" $audit.replicas
  "resources" $audit.resources
  "args" (list "audit" "serve" "--listen" "0.0.0.0:8443" "--tls-cert" "/etc/annals/audit/tls.crt" "--tls-key" "/etc/annals/audit/tls.key" "--secret-file" "/etc/annals/audit/secret")
  "port" (dict "name" "webhook" "number" 8443)
  "scheme" "HTTPS"
  "readyPath" "/healthz"
  "secrets" (dict "audit" $name)
  "takesRequests" true
) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "annals.metadata" $id | nindent 2 }}
  {{- with $audit.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $audit.service.type }}
  {{- with $audit.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "annals.selector" $id | nindent 4 }}
  ports:
    - { name: webhook, port: 8443, targetPort: webhook, appProtocol: https }
{{- if $audit.admission }}
---
# This is what `annals audit serve --print webhook` prints. It allows every request, and is ignored when it fails.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "annals.clusterName" . }}
  labels:
    {{- include "annals.labels" $id | nindent 4 }}
webhooks:
  - name: who.annals.invalid
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ .Release.Namespace | quote }}
        port: 8443
        path: /annals/admission/{{ b64dec $data.secret }}
      caBundle: {{ get $data "ca.crt" }}
    failurePolicy: Ignore
    timeoutSeconds: 1
    sideEffects: NoneOnDryRun
    rules:
      - { apiGroups: ['*'], apiVersions: ['*'], resources: ['*/*'], operations: [CREATE, UPDATE, DELETE] }
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}
    matchConditions:
      - name: no-heartbeats-or-events
        expression: >-
          !(request.resource.group + '/' + request.resource.resource +
          (has(request.subResource) && request.subResource != '' ? '/' + request.subResource : '') in
          ["/events","/endpoints","/nodes/status","events.k8s.io/events","coordination.k8s.io/leases"])
      - name: no-reviews
        expression: '!(request.resource.group in ["authentication.k8s.io","authorization.k8s.io"])'
{{- end }}
{{- end }}
