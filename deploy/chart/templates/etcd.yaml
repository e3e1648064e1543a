{{- if include "annals.runsEtcd" . }}
{{- $id := list . "etcd" }}
{{- $name := printf "%s-etcd" (include "annals.name" .) }}
{{- $host := printf "$(POD_NAME).%s.%s.svc" $name .Release.Namespace }}
{{- $members := list }}
{{- range $index, $member := include "annals.etcdHosts" . | splitList " " }}
{{- $members = printf "%s-%d=https://%s:2380" $name $index $member | append $members }}
{{- end }}
{{ include "annals.accountAndBudget" (append $id dict) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "annals.metadata" $id | nindent 2 }}
spec:
  clusterIP: None
  # No member is ready until it has found another.
  publishNotReadyAddresses: true
  selector:
    {{- include "annals.selector" $id | nindent 4 }}
  ports:
    - { name: client, port: 2379, targetPort: client }
    - { name: peer, port: 2380, targetPort: peer }
    - { name: metrics, port: 2381, targetPort: metrics }
---
# Only a member with an empty volume reads this. It is no part of the pods' template, so changing it restarts nobody.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "annals.metadata" $id | nindent 2 }}
data:
  ETCD_INITIAL_CLUSTER_STATE: {{ .Values.etcd.replacingMember | ternary "existing" "new" }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "annals.metadata" $id | nindent 2 }}
spec:
  replicas: 3
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Retain, whenScaled: Retain }
  selector:
    matchLabels:
      {{- include "annals.selector" $id | nindent 6 }}
  template:
    metadata:
      # The version is left out, so that an upgrade of Annals does not restart etcd.
      labels:
        {{- include "annals.selector" $id | nindent 8 }}
      {{- with .Values.pods.annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "annals.podBasics" $id | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: etcd
          image: {{ quote .Values.etcd.image }}
          command: [etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --initial-cluster={{ join "," $members }}
            - --initial-cluster-token={{ include "annals.clusterName" . }}
            - --listen-client-urls=https://0.0.0.0:2379
            - --advertise-client-urls=https://{{ $host }}:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --initial-advertise-peer-urls=https://{{ $host }}:2380
            - --listen-metrics-urls=http://0.0.0.0:2381
            {{- range list "" "peer-" }}
            - --{{ . }}client-cert-auth
            - --{{ . }}trusted-ca-file=/etc/etcd/tls/ca.crt
            - --{{ . }}cert-file=/etc/etcd/tls/tls.crt
            - --{{ . }}key-file=/etc/etcd/tls/tls.key
            {{- end }}
            - --quota-backend-bytes={{ mul .Values.etcd.quotaGiB 1073741824 }}
            # History lives in the journal. Left uncompacted, etcd's own would fill its quota.
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention=5m
            # etcd keeps this many transactions in memory, and one of Annals' may have a megabyte.
            - --snapshot-count=5000
          env:
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            # These are for `kubectl exec … etcdctl`.
            - { name: ETCDCTL_ENDPOINTS, value: 'https://{{ $host }}:2379' }
            - { name: ETCDCTL_CACERT, value: /etc/etcd/tls/ca.crt }
            - { name: ETCDCTL_CERT, value: /etc/etcd/tls/tls.crt }
            - { name: ETCDCTL_KEY, value: /etc/etcd/tls/tls.key }
          envFrom:
            - configMapRef: { name: {{ $name }} }
          ports:
            - { name: client, containerPort: 2379 }
            - { name: peer, containerPort: 2380 }
            - { name: metrics, containerPort: 2381 }
          # A member that is full, or has lost its quorum, is not mended by a restart.
          startupProbe:
            httpGet: { path: '/health?serializable=true&exclude=NOSPACE', port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          # A member answers nobody while it is defragmented, which may take minutes.
          livenessProbe:
            httpGet: { path: '/health?serializable=true&exclude=NOSPACE', port: metrics }
            timeoutSeconds: 10
            failureThreshold: 30
          readinessProbe:
            httpGet: { path: '/health?exclude=NOSPACE', port: metrics }
            timeoutSeconds: 5
          resources: {{ toJson .Values.etcd.resources }}
          {{- include "annals.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/etcd }
            - { name: tls, mountPath: /etc/etcd/tls, readOnly: true }
      volumes:
        - name: tls
          secret:
            {{- with .Values.etcd.tls.serverSecret }}
            secretName: {{ quote . }}
            {{- else }}
            secretName: {{ $name }}-tls
            items:
              - { key: ca.crt, path: ca.crt }
              - { key: server.crt, path: tls.crt }
              - { key: server.key, path: tls.key }
            {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.etcd.volume.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.etcd.volume.size }}
{{- end }}
