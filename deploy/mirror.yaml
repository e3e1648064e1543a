# Two replicas of the mirror: one leads, and the other takes over within ten seconds of its death.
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
          args: [mirror]
          envFrom:
            # ANNALS_ENDPOINTS, and whichever other settings your etcd needs.
            - secretRef:
                name: annals
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
