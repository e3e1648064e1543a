# docs/install.md explains these values. The default resources come from the sizes in docs/performance.md: requests fit
# a cluster of 10,000 pods.

# No image of Annals is published. Build the Dockerfile, and name the result here.
image:
  repository: annals
  # The default is the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
  # The names of Secrets.
  pullSecrets: []

# Where the registry lies in etcd.
prefix: /annals

keyring:
  # A Secret with the key `keyring`. Without it, the chart makes a keyring, and never changes or deletes it.
  existingSecret: ''

etcd:
  # Your own etcd. With endpoints, the chart runs none, and the other values under `etcd` do nothing.
  external:
    endpoints: []
    # A Secret with `ca.crt`.
    caSecret: ''
    # A Secret with `tls.crt` and `tls.key`.
    clientSecret: ''
    # A Secret with `username` and `password`.
    userSecret: ''
  image: gcr.io/etcd-development/etcd:v3.5.30
  # 2 fits about 30,000 pods, and 8 fits 150,000.
  quotaGiB: 2
  volume:
    # Four times the quota leaves room for etcd's log, and for the copy that defragmenting makes.
    size: 8Gi
    # The default is the cluster's default class.
    storageClass: ''
  # Your own certificates, in place of those that the chart makes. Each Secret has `ca.crt`, `tls.crt` and `tls.key`.
  tls:
    serverSecret: ''
    clientSecret: ''
  # Set this while you replace a member that has lost its volume.
  replacingMember: false
  resources:
    # etcd maps its whole file into memory. The file has 0.4 GB at 10,000 pods, and at most the quota.
    requests: { cpu: 200m, memory: 512Mi }
    limits: { memory: 3Gi }

archive:
  # A new registry gets the archive at its start. One that exists is left alone until you run `annals archive set`.
  enabled: true
  volume:
    # A new registry keeps its archive under two thirds of this.
    size: 30Gi
    storageClass: ''
    # Whether many nodes can mount it at once (ReadWriteMany). More than one gateway needs that, or S3.
    shared: false
    # A claim of your own. Give its size above.
    existingClaim: ''
  # With a location, such as s3://history/production, there is no volume.
  s3:
    location: ''
    # A Secret with AWS_* variables.
    envSecret: ''
    # For a workload identity. They go on the service accounts of the gateway and the notifiers.
    serviceAccountAnnotations: {}

mirror:
  # One leads, and another takes over within ten seconds of its death.
  replicas: 2
  # Further options of `annals mirror`, such as [--exclude, events].
  args: []
  # What it may read. Every kind includes Secrets, whose values it withholds.
  rules:
    - apiGroups: ['*']
      resources: ['*']
      verbs: [list, watch]
  resources:
    # It takes 307 MB at 10,000 pods, and 600 MB at 150,000.
    requests: { cpu: 100m, memory: 320Mi }
    limits: { memory: 1Gi }

gateway:
  replicas: 1
  # Further options of `annals serve`.
  args: []
  # The first token reads everything but secret values. It still works when the sign-in provider is down.
  firstToken: true
  # Further entries of the token file. Give a token as its `sha256`, so that the values hold no secret.
  tokens: []
  # A Secret with the whole file as `tokens.yaml`, and with `metrics-token` for the ServiceMonitor. It replaces the above.
  existingTokenSecret: ''
  # `kubernetes` gives each caller what the cluster's RBAC does, and `tokens` what the token file does. The default is
  # `kubernetes` with sign-in, and otherwise `tokens`.
  authorize: ''
  # Where people open the page. The default is the Ingress's address.
  publicUrl: ''
  # A Secret with `tls.crt` and `tls.key`, for HTTPS within the cluster too. A ServiceMonitor also needs its `ca.crt`.
  tlsSecret: ''
  resources:
    # Serving takes up to 323 MB, shipping 630 MB, and each of two SQL queries 1 GB.
    requests: { cpu: 200m, memory: 1Gi, ephemeral-storage: 2Gi }
    limits: { memory: 3584Mi }

# An issuer turns on sign-in with OpenID Connect.
signIn:
  issuer: ''
  clientId: ''
  # A Secret with `client-secret`, if the client has one.
  clientSecret: ''
  # What the cluster's RBAC puts before the provider's names and groups. `-` is no prefix.
  usernamePrefix: 'oidc:'
  groupsPrefix: 'oidc:'

# A host turns on the Ingress.
ingress:
  host: ''
  className: ''
  # The host's certificate. Without it, the controller must have one of its own.
  tlsSecret: ''
  annotations: {}

# Either of the first two values turns on the receiver that puts a user's name on each change.
audit:
  # A validating webhook that allows everything.
  admission: false
  # Where the API server's audit webhook finds the receiver, such as https://10.96.0.50:8443.
  url: ''
  service:
    type: ClusterIP
    clusterIP: ''
    annotations: {}
  replicas: 2
  resources:
    # It takes 187 MB at 8,000 events a second. Its queues hold up to 120 MB more while etcd is away.
    requests: { cpu: 100m, memory: 192Mi }
    limits: { memory: 768Mi }

notifications:
  # Each name runs one `annals notify`. Its Secret has `url`, and may have `signing-secret`. For example:
  #   shop: { secret: shop-slack, args: [-n, shop] }
  channels: {}
  resources:
    # A notifier that can reach the archive may be elected to ship it, which takes 630 MB.
    requests: { cpu: 50m, memory: 192Mi }
    limits: { memory: 1Gi }

# These need the Prometheus Operator.
monitoring:
  serviceMonitor: false
  alerts: false
  # The labels by which your Prometheus chooses both.
  labels: {}

# Each list holds the peers of a network policy's `from`.
networkPolicy:
  enabled: true
  # Who may reach the gateway, which asks every caller for a token. Empty means anyone.
  gatewayFrom: []
  # Who may reach etcd besides this release's pods, such as your own services.
  etcdFrom: []
  # Who may read metrics, if there is a ServiceMonitor.
  metricsFrom:
    - namespaceSelector: {}

# For every pod.
pods:
  # On OpenShift, set the three ids to null.
  securityContext:
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
  annotations: {}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ''
  # Further variables for Annals' own containers, as in a container's `env`.
  env: []
  # A ConfigMap with `ca.crt`: further authorities to trust for the sign-in provider, S3 and notifications.
  caConfigMap: ''
