# A three-member etcd, the mirror and the gateway, reachable from this machine only.
#
#   ANNALS_TOKEN=$(openssl rand -hex 24) ANNALS_USER=$(id -u) docker compose up --build
#
# ANNALS_KUBECONFIG names the cluster to mirror (default ~/.kube/config). The file must hold its credentials itself,
# name a server that a container can reach, and be readable by the user id ANNALS_USER (default 1000).
#
# History lies in etcd alone until you give it an archive. To keep one in a directory:
#   1. Make the directory, writable by ANNALS_USER: mkdir archive
#   2. Uncomment the lines below that mount it. The mirror and the gateway must see it at the same path.
#   3. Start again, and run: docker compose exec mirror annals archive set /archive
# For S3, add the AWS_* settings to x-annals-settings instead, and set s3://BUCKET/PATH.
name: annals

x-etcd: &etcd
  image: gcr.io/etcd-development/etcd:v3.6.14
  restart: unless-stopped
  healthcheck:
    # A read needs a quorum, and works when etcd is full. `etcdctl endpoint health` fails then, which would keep
    # `docker compose run mirror compact` from starting.
    test: [CMD, etcdctl, get, health, --keys-only]
    interval: 5s
    timeout: 10s
    retries: 12

x-etcd-settings: &etcd-settings
  ETCD_DATA_DIR: /data
  ETCD_LISTEN_CLIENT_URLS: http://0.0.0.0:2379
  ETCD_LISTEN_PEER_URLS: http://0.0.0.0:2380
  ETCD_INITIAL_CLUSTER: etcd-1=http://etcd-1:2380,etcd-2=http://etcd-2:2380,etcd-3=http://etcd-3:2380
  ETCD_INITIAL_CLUSTER_TOKEN: annals
  # History lives in the journal. Left uncompacted, etcd's own would fill its quota.
  ETCD_AUTO_COMPACTION_MODE: periodic
  ETCD_AUTO_COMPACTION_RETENTION: 5m

x-annals: &annals
  build: .
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  depends_on:
    etcd-1: { condition: service_healthy }
    etcd-2: { condition: service_healthy }
    etcd-3: { condition: service_healthy }

x-annals-settings: &annals-settings
  ANNALS_ENDPOINTS: http://etcd-1:2379,http://etcd-2:2379,http://etcd-3:2379

services:
  etcd-1:
    <<: *etcd
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-1
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-1:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-1:2380
    ports: ['127.0.0.1:2379:2379']
    volumes: ['etcd-1:/data']

  etcd-2:
    <<: *etcd
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-2
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-2:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-2:2380
    ports: ['127.0.0.1:12379:2379']
    volumes: ['etcd-2:/data']

  etcd-3:
    <<: *etcd
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-3
      ETCD_ADVERTISE_CLIENT_URLS: http://etcd-3:2379
      ETCD_INITIAL_ADVERTISE_PEER_URLS: http://etcd-3:2380
    ports: ['127.0.0.1:22379:2379']
    volumes: ['etcd-3:/data']

  mirror:
    <<: *annals
    command: [mirror]
    user: ${ANNALS_USER:-1000}
    environment:
      <<: *annals-settings
      KUBECONFIG: /run/kubeconfig
    volumes:
      - type: bind
        source: ${ANNALS_KUBECONFIG:-~/.kube/config}
        target: /run/kubeconfig
        read_only: true
      # - ./archive:/archive

  gateway:
    <<: *annals
    command: [serve, --listen, '0.0.0.0:8080', --allow-host, gateway]
    environment:
      <<: *annals-settings
      ANNALS_TOKEN: ${ANNALS_TOKEN:?set it to a long random string, which clients of the gateway must present}
    ports: ['127.0.0.1:8080:8080']
    # user: ${ANNALS_USER:-1000}
    # volumes: ['./archive:/archive:ro']
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8080/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
      interval: 10s
      timeout: 10s

volumes:
  etcd-1:
  etcd-2:
  etcd-3:
