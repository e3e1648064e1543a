# Two replicas of the mirror: one leads, and the other takes over within ten seconds of its death.
#
# History lies in etcd alone until you give it an archive. Upgrade every process that uses the registry, add the AWS_*
# settings to the Secret `annals` or give the service account a role, restart the mirror, and run:
#   kubectl -n annals exec deploy/annals-mirror -- annals archive set s3://BUCKET/PATH
# A directory works too, if both replicas and every reader of history mount one ReadWriteMany volume at the same path.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: annals-mirror
  namespace: annals
  labels:
    app.kubernetes.io/name: annals-mirror
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: annals-mirror
  template:
    metadata:
      labels:
        app.kubernetes.io/name: annals-mirror
    spec:
      serviceAccountName: annals-mirror
      # A Service named annals would otherwise set variables that start with ANNALS_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: annals-mirror
      containers:
        - name: mirror
          image: annals
          args: [mirror, --listen, '0.0.0.0:8080']
          ports:
            - name: metrics
              containerPort: 8080
          # It listens once it has reached etcd.
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            timeoutSeconds: 5
            failureThreshold: 6
          # Ready while etcd answers. So is the standby, or a rolling update would never end.
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            timeoutSeconds: 5
          envFrom:
            # ANNALS_ENDPOINTS, and whichever other settings your etcd needs.
            - secretRef:
                name: annals
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              # A mirror of 150,000 pods takes 600 MB, and shipping the archive up to 630 MB more.
              memory: 1536Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
