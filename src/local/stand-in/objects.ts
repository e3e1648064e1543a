import type { KubeObjectBase, ObjectMeta } from '../../k8s/index.ts';

// The few fields that the stand-ins read.

export const POD = { apiVersion: 'v1', kind: 'Pod' };
export const REPLICA_SET = { apiVersion: 'apps/v1', kind: 'ReplicaSet' };
export const DEPLOYMENT = { apiVersion: 'apps/v1', kind: 'Deployment' };

export interface StandInPod extends KubeObjectBase {
  metadata: ObjectMeta & { deletionGracePeriodSeconds?: number };
  spec: {
    nodeName?: string;
    containers: { name: string; image?: string; resources?: { limits?: { memory?: string } } }[];
    schedulingGates?: unknown[];
    affinity?: {
      nodeAffinity?: {
        requiredDuringSchedulingIgnoredDuringExecution?: {
          nodeSelectorTerms: { matchFields?: { operator: string; values?: string[] }[] }[];
        };
      };
    };
  };
  status?: {
    phase?: string;
    podIP?: string;
    conditions?: { type: string }[];
    containerStatuses?: { ready?: boolean; state?: { running?: { startedAt?: string } } }[];
  };
}

/** A Deployment or a ReplicaSet. */
export interface StandInWorkload extends KubeObjectBase {
  spec: {
    replicas: number;
    selector: { matchLabels?: Record<string, string> };
    template: { metadata: ObjectMeta; spec: StandInPod['spec'] };
  };
  status?: Record<string, unknown>;
}
