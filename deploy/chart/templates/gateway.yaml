{{- $id := list . "gateway" }}
{{- $name := printf "%s-gateway" (include "annals.name" .) }}
{{- $gateway := .Values.gateway }}
{{- $byCluster := include "annals.authorizesByCluster" . }}
{{- $publicUrl := include "annals.publicUrl" . }}
{{- $secrets := dict "tokens" (include "annals.tokenSecret" .) }}
{{- $env := list }}

{{- $args := list "serve" "--listen" "0.0.0.0:8080" "--keeper" "--tokens" "/etc/annals/tokens/tokens.yaml" }}
{{- $inNamespace := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := list $name $inNamespace (printf "%s.svc" $inNamespace) (printf "%s.svc.cluster.local" $inNamespace) }}
{{- range concat $hosts (list .Values.ingress.host (urlParse $publicUrl).hostname) | compact | uniq }}
{{- $args = concat $args (list "--allow-host" .) }}
{{- end }}
{{- with $gateway.tlsSecret }}
{{- $_ := set $secrets "tls" . }}
{{- $args = concat $args (list "--tls-cert" "/etc/annals/tls/tls.crt" "--tls-key" "/etc/annals/tls/tls.key") }}
{{- end }}
{{- if $byCluster }}
{{- $args = concat $args (list "--authorize" "kubernetes") }}
{{- end }}
{{- with .Values.signIn }}
{{- if .issuer }}
{{- $args = concat $args (list "--oidc-issuer" .issuer "--oidc-client-id" .clientId) }}
{{- if $publicUrl }}
{{- $args = concat $args (list "--public-url" $publicUrl) }}
{{- end }}
{{- if $byCluster }}
{{- $args = concat $args (list (print "--oidc-username-prefix=" .usernamePrefix) (print "--oidc-groups-prefix=" .groupsPrefix)) }}
{{- end }}
{{- with .clientSecret }}
{{- $env = list (dict "name" "ANNALS_OIDC_CLIENT_SECRET" "valueFrom" (dict "secretKeyRef" (dict "name" . "key" "client-secret"))) }}
{{- end }}
{{- end }}
{{- end }}

{{ include "annals.deployment" (dict
  "root" .
  "component" "gateway"
  "replicas" $gateway.replicas
  "resources" $gateway.resources
  "args" (concat $args $gateway.args)
  "port" (dict "name" "web" "number" 8080)
  "scheme" (empty $gateway.tlsSecret | ternary "HTTP" "HTTPS")
  "readyPath" "/readyz"
  "env" $env
  "secrets" $secrets
  "usesCluster" $byCluster
  "usesKeyring" true
  "usesArchive" true
  "setsArchive" true
  "takesRequests" true
) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "annals.metadata" $id | nindent 2 }}
spec:
  selector:
    {{- include "annals.selector" $id | nindent 4 }}
  ports:
    - name: web
      port: 8080
      targetPort: web
      appProtocol: {{ empty $gateway.tlsSecret | ternary "http" "https" }}
{{- if $byCluster }}
---
{{ include "annals.clusterRole" (append $id (list
  (dict "apiGroups" (list "authentication.k8s.io") "resources" (list "tokenreviews") "verbs" (list "create"))
  (dict "apiGroups" (list "rbac.authorization.k8s.io") "resources" (list "roles" "rolebindings" "clusterroles" "clusterrolebindings") "verbs" (list "list"))
  (dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "list"))
)) }}
{{- end }}
