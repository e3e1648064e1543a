import { createHash } from 'node:crypto';
import { defineCollection, key } from 'annals';
import * as z from 'zod';

/** Hex that does not compress beyond its alphabet, and is the same in every run. */
function hex(seed: string, length: number): string {
  return createHash('shake256', { outputLength: length / 2 })
    .update(seed)
    .digest('hex');
}

const sharedHexes = new Map<string, string>();

/** As {@link hex}, for the few seeds that many pods share. */
function sharedHex(seed: string, length: number): string {
  const key = `${length} ${seed}`;
  if (!sharedHexes.has(key)) sharedHexes.set(key, hex(seed, length));
  return sharedHexes.get(key)!;
}

const itemSchema = z.object({
  id: z.number(),
  name: z.string(),
  active: z.boolean(),
  labels: z.object({ app: z.string(), tier: z.string(), zone: z.string() }),
  ports: z.array(z.number()),
  token: z.string(),
  description: z.string(),
});

export const items = defineCollection('item', { segments: ['name'], schema: itemSchema });

/** 1 KiB of JSON, half of it random. */
export function item(id: number): z.infer<typeof itemSchema> {
  return {
    id,
    name: `item-${id}`,
    active: id % 2 === 0,
    labels: { app: `app-${id % 25}`, tier: 'backend', zone: `zone-${id % 3}` },
    ports: [80, 443, 9090],
    token: hex(`item ${id}`, 512),
    description: 'A record that a platform service keeps about one of its instances. '.repeat(6).slice(0, 360),
  };
}

export function podKey(id: number): ReturnType<typeof key.pod> {
  const app = `app-${id % 25}`;
  return key.pod(`team-${id % 5}`, app, app, `${app}-${sharedHex(app, 10)}-${id}`);
}

function timeAt(seconds: number): string {
  return new Date(1_790_000_000_000 + seconds * 1000).toISOString().replace('.000', '');
}

/** 4 KiB, shaped like a Deployment's running pod without its managedFields. Each `version` is a restart later. */
export function pod(id: number, version = 0) {
  const [namespace, app, , name] = podKey(id).segments as [string, string, string, string];
  const uid = (digits: string): string => digits.replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  const [created, changed] = [timeAt(id), timeAt(id + version * 37)];
  const probe = (path: string) => ({
    httpGet: { path, port: 8080, scheme: 'HTTP' },
    initialDelaySeconds: 10,
    timeoutSeconds: 1,
    periodSeconds: 10,
    successThreshold: 1,
    failureThreshold: 3,
  });
  const mount = {
    name: `kube-api-access-${hex(name, 6)}`,
    readOnly: true,
    mountPath: '/var/run/secrets/kubernetes.io/serviceaccount',
  };
  const resources = { limits: { cpu: '500m', memory: '256Mi' }, requests: { cpu: '100m', memory: '128Mi' } };
  const image = `images.example/${app}:1.${app.length}.0`;
  const ip = `10.${(id >> 16) & 255}.${(id >> 8) & 255}.${id & 255}`;
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: {
      name,
      generateName: `${app}-${sharedHex(app, 10)}-`,
      namespace,
      uid: uid(hex(name, 32)),
      resourceVersion: String(1_000_000 + id + version * 100_003),
      creationTimestamp: created,
      labels: { app, tier: 'backend', 'pod-template-hash': sharedHex(app, 10) },
      annotations: { 'prometheus.io/scrape': 'true', 'prometheus.io/port': '9090' },
      ownerReferences: [
        {
          apiVersion: 'apps/v1',
          kind: 'ReplicaSet',
          name: `${app}-${sharedHex(app, 10)}`,
          uid: uid(sharedHex(app, 32)),
          controller: true,
          blockOwnerDeletion: true,
        },
      ],
    },
    spec: {
      volumes: [
        {
          name: mount.name,
          projected: {
            defaultMode: 420,
            sources: [
              { serviceAccountToken: { expirationSeconds: 3607, path: 'token' } },
              { configMap: { name: 'kube-root-ca.crt', items: [{ key: 'ca.crt', path: 'ca.crt' }] } },
              {
                downwardAPI: {
                  items: [{ path: 'namespace', fieldRef: { apiVersion: 'v1', fieldPath: 'metadata.namespace' } }],
                },
              },
            ],
          },
        },
      ],
      containers: [
        {
          name: app,
          image,
          ports: [{ name: 'http', containerPort: 8080, protocol: 'TCP' }],
          env: ['CATALOG', 'CART', 'PAYMENT', 'SHIPPING'].map((service) => ({
            name: `${service}_ADDRESS`,
            value: `${service.toLowerCase()}.${namespace}.svc.cluster.local:8080`,
          })),
          resources,
          volumeMounts: [mount],
          livenessProbe: probe('/healthz'),
          readinessProbe: probe('/readyz'),
          terminationMessagePath: '/dev/termination-log',
          terminationMessagePolicy: 'File',
          imagePullPolicy: 'IfNotPresent',
        },
      ],
      restartPolicy: 'Always',
      terminationGracePeriodSeconds: 30,
      dnsPolicy: 'ClusterFirst',
      serviceAccountName: app,
      nodeName: `node-${id % 100}`,
      schedulerName: 'default-scheduler',
      tolerations: ['not-ready', 'unreachable'].map((taint) => ({
        key: `node.kubernetes.io/${taint}`,
        operator: 'Exists',
        effect: 'NoExecute',
        tolerationSeconds: 300,
      })),
      enableServiceLinks: true,
      preemptionPolicy: 'PreemptLowerPriority',
    },
    status: {
      phase: 'Running',
      conditions: ['PodReadyToStartContainers', 'Initialized', 'Ready', 'ContainersReady', 'PodScheduled'].map(
        (type) => ({
          type,
          status: 'True',
          lastProbeTime: null,
          lastTransitionTime: type.endsWith('Ready') ? changed : created,
        }),
      ),
      hostIP: `192.0.2.${id % 100}`,
      hostIPs: [{ ip: `192.0.2.${id % 100}` }],
      podIP: ip,
      podIPs: [{ ip }],
      startTime: created,
      containerStatuses: [
        {
          name: app,
          state: { running: { startedAt: changed } },
          lastState: {},
          ready: true,
          restartCount: version,
          image,
          imageID: `images.example/${app}@sha256:${sharedHex(image, 64)}`,
          containerID: `containerd://${hex(`${name} ${version}`, 64)}`,
          started: true,
          resources,
          allocatedResources: resources.requests,
          volumeMounts: [{ ...mount, recursiveReadOnly: 'Disabled' }],
          user: { linux: { uid: 1000, gid: 1000, supplementalGroups: [1000] } },
        },
      ],
      qosClass: 'Burstable',
    },
  };
}
