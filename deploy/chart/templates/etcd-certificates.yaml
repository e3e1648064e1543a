{{- if and (include "annals.runsEtcd" .) (not .Values.etcd.tls.serverSecret) }}
{{- $data := include "annals.keptSecret" (list . "etcd-tls") | fromYaml }}
{{- if not $data }}
{{- $days := 3650 }}
{{- /* The authority's key is not stored, so nobody can sign a further certificate. */}}
{{- $ca := genCA "annals-etcd-ca" $days }}
{{- /* A member checks a peer by looking up each name in its certificate. Loopback is there for port-forwarding. */}}
{{- $hosts := append (include "annals.etcdHosts" . | splitList " ") "localhost" }}
{{- $server := genSignedCert "annals-etcd" (list "127.0.0.1") $hosts $days $ca }}
{{- $client := genSignedCert "annals" nil nil $days $ca }}
{{- range $key, $pem := dict "ca.crt" $ca.Cert "server.crt" $server.Cert "server.key" $server.Key "client.crt" $client.Cert "client.key" $client.Key }}
{{- $_ := set $data $key (b64enc $pem) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "annals.metadata" (list . "etcd" "etcd-tls") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
# etcd reads its authority only at its start, so new certificates must never arrive unasked.
immutable: true
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
