// The types of @kubernetes/client-node would bring Node's types into programs for browsers.
import type * as apps from 'kubernetes-types/apps/v1.js';
import type * as batch from 'kubernetes-types/batch/v1.js';
import type * as core from 'kubernetes-types/core/v1.js';
import type { ObjectMeta } from 'kubernetes-types/meta/v1.js';
import * as z from 'zod';

// These schemas type the commonly read fields of Kubernetes' wire JSON and keep all others.

const text = z.string().optional();
const count = z.number().optional();
const flag = z.boolean().optional();
/** The API server writes an unset time, and some unset lists and maps, as null. */
const time = z.string().nullish();
const strings = z.array(z.string()).nullish();
const stringMap = z.record(z.string(), z.string()).nullish();
const quantities = z.record(z.string(), z.union([z.string(), z.number()])).optional();

type Part<Shape extends z.ZodRawShape> = z.ZodObject<Shape, z.core.$loose>;

function part<Shape extends z.ZodRawShape>(shape: Shape): z.ZodOptional<Part<Shape>> {
  return z.looseObject(shape).optional();
}

function listOf<Shape extends z.ZodRawShape>(shape: Shape): z.ZodOptional<z.ZodNullable<z.ZodArray<Part<Shape>>>> {
  return z.array(z.looseObject(shape)).nullish();
}

const header = {
  apiVersion: text,
  kind: text,
  metadata: z.looseObject({
    name: z.string(),
    namespace: text,
    uid: text,
    resourceVersion: text,
    generation: count,
    creationTimestamp: time,
    deletionTimestamp: time,
    labels: stringMap,
    annotations: stringMap,
    ownerReferences: listOf({ apiVersion: text, kind: z.string(), name: z.string(), uid: text, controller: flag }),
  }),
};

const conditions = listOf({
  type: z.string(),
  status: z.string(),
  reason: text,
  message: text,
  lastTransitionTime: time,
});
const addresses = listOf({ ip: text, hostname: text });
const containers = listOf({ name: z.string(), image: text });
const podSpec = part({ nodeName: text, serviceAccountName: text, containers, initContainers: containers });

export const objectSchema = z.looseObject(header);

export const namespaceSchema = z.looseObject({ ...header, status: part({ phase: text }) });

export const serviceSchema = z.looseObject({
  ...header,
  spec: part({
    type: text,
    clusterIP: text,
    selector: stringMap,
    ports: listOf({
      name: text,
      protocol: text,
      port: z.number(),
      targetPort: z.union([z.string(), z.number()]).optional(),
    }),
  }),
  status: part({ loadBalancer: part({ ingress: addresses }) }),
});

const endpointPorts = listOf({ name: text, protocol: text, port: count });

export const endpointSchema = z.looseObject({
  ...header,
  endpoints: listOf({
    addresses: strings,
    conditions: part({ ready: flag, serving: flag, terminating: flag }),
    nodeName: text,
    targetRef: part({ kind: text, name: text, namespace: text }),
    ports: endpointPorts,
  }),
  ports: endpointPorts,
});

export const workloadSchema = z.looseObject({
  ...header,
  spec: part({
    replicas: count,
    selector: part({ matchLabels: stringMap }),
    template: part({ metadata: part({ labels: stringMap }), spec: podSpec }),
    schedule: text,
  }),
  status: part({
    observedGeneration: count,
    replicas: count,
    readyReplicas: count,
    updatedReplicas: count,
    availableReplicas: count,
    conditions,
  }),
});

export const podSchema = z.looseObject({
  ...header,
  spec: podSpec,
  status: part({
    phase: text,
    podIP: text,
    hostIP: text,
    startTime: time,
    conditions,
    containerStatuses: listOf({ name: z.string(), ready: flag, restartCount: count, image: text }),
  }),
});

export const configSchema = z.looseObject({ ...header, data: stringMap, binaryData: stringMap });

export const secretSchema = z.looseObject({ ...header, type: text, data: stringMap, stringData: stringMap });

export const volumeSchema = z.looseObject({
  ...header,
  spec: part({
    accessModes: strings,
    storageClassName: z.string().nullish(),
    volumeName: text,
    resources: part({ requests: quantities }),
  }),
  status: part({ phase: text, capacity: quantities }),
});

export const routeSchema = z.looseObject({
  ...header,
  spec: part({ ingressClassName: text, rules: listOf({ host: text }) }),
  status: part({ loadBalancer: part({ ingress: addresses }) }),
});

export const nodeInfoSchema = z.looseObject({
  ...header,
  spec: part({ podCIDR: text, podCIDRs: strings, providerID: text, unschedulable: flag }),
});

export const nodeStatusSchema = z.looseObject({
  conditions,
  addresses: listOf({ type: z.string(), address: z.string() }),
  capacity: quantities,
  allocatable: quantities,
});

export const ingressInfoSchema = z.looseObject({ ...header, spec: part({ controller: text }) });

export const ingressStatusSchema = z.looseObject({ addresses });

export const discoveryInfoSchema = z.looseObject({ description: text, labels: stringMap });

export const discoveryStatusSchema = z.looseObject({ ready: flag, message: text });

export const instanceSchema = z.looseObject({ address: text, port: count, labels: stringMap });

export const clusterSchema = z.looseObject({ uid: text, version: text });

export const networkSchema = z.looseObject({ ...header, spec: part({ cidrs: strings }) });

export const subnetSchema = z.looseObject({ node: text, cidrs: strings });

export const processSchema = z.looseObject({ hostname: text, pid: count });

/** Any JSON object: what a manifest holds is up to whoever reads it. */
export const manifestSchema = z.looseObject({ apiVersion: text, kind: text });

/** A mirrored Kubernetes object of any kind, as a record holds it. */
export type MirroredObject = z.output<typeof objectSchema>;
/** A value of `collection.namespace`. */
export type Namespace = z.output<typeof namespaceSchema>;
/** A value of `collection.service`. */
export interface Service extends WholeObject<core.ServiceSpec, core.ServiceStatus> {}
/** A value of `collection.pod`. */
export interface Pod extends WholeObject<core.PodSpec, core.PodStatus> {}
/** A value of `collection.deployment`: a Deployment, StatefulSet, DaemonSet, Job or CronJob. It has the fields of all. */
export interface Workload extends WholeObject<
  Partial<apps.DeploymentSpec & apps.StatefulSetSpec & apps.DaemonSetSpec & batch.JobSpec & batch.CronJobSpec>,
  Partial<apps.DeploymentStatus & apps.StatefulSetStatus & apps.DaemonSetStatus> &
    Omit<batch.JobStatus, 'active'> &
    Omit<batch.CronJobStatus, 'active'> & {
      active?: (batch.JobStatus | batch.CronJobStatus)['active'];
    }
> {}

/** An object with every field that Kubernetes gives it. Its collection's schema checks only some of them. */
export interface WholeObject<Spec, Status> {
  apiVersion?: string | undefined;
  kind?: string | undefined;
  metadata: WithOtherFields<ObjectMeta & { name: string }>;
  spec?: WithOtherFields<Spec> | undefined;
  status?: WithOtherFields<Status> | undefined;
  [field: string]: unknown;
}

/** The same type, in which every object may also have `unknown` fields, such as those of a newer Kubernetes. */
export type WithOtherFields<T> = T extends readonly (infer Item)[]
  ? WithOtherFields<Item>[]
  : T extends object
    ? { [Field in keyof T]: WithOtherFields<T[Field]> } & (string extends keyof T ? unknown : Record<string, unknown>)
    : T;

/** The same schema, typed as giving a whole Kubernetes object. What it accepts stays as loose as it was. */
export function giving<Value>(): <Input>(schema: z.ZodType<unknown, Input>) => z.ZodType<Value, Input> {
  return (schema) => schema as never;
}
