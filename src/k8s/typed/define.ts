import type { z } from 'zod';
import { copyJson } from '../../text/index.ts';
import type { ClientSet } from '../client-set.ts';
import type { EnsureOptions } from '../crd/client.ts';
import type { CrdNames, CustomResourceDefinition, PrinterColumn } from '../crd/types.ts';
import type { RestMapping } from '../dynamic/discovery.ts';
import { CustomResourceClient } from './client.ts';
import { CustomModel } from './model.ts';
import { toCrdSchema } from './schema.ts';

/** Options of {@link defineCustomResource}. */
export interface CustomResourceOptions<Spec extends z.ZodType, Status extends z.ZodType> {
  /** A domain of yours, such as `example.com`. */
  group: string;
  /** Default `v1`. */
  version?: string;
  kind: string;
  names: Omit<CrdNames, 'kind'>;
  /** Default `Namespaced`. */
  scope?: 'Namespaced' | 'Cluster';
  spec: Spec;
  status?: Status;
  /** Whether the status is written apart from the rest. Default: yes, if there is one. */
  statusSubresource?: boolean;
  printerColumns?: PrinterColumn[];
}

/** Where a typed client works. */
export interface CustomClientOptions {
  /** Default: the context's. With `*`, lists and watches span all namespaces. */
  namespace?: string;
}

/** A custom kind: its CRD, its objects and its clients. */
export class CustomResource<Spec extends z.ZodType, Status extends z.ZodType> extends CustomModel<Spec, Status> {
  /** What `install` ensures. Print it as YAML to ship it with your manifests. */
  readonly crd: CustomResourceDefinition;
  /** Names this kind to the dynamic client and to waiters. */
  readonly type: RestMapping;

  /** @internal */
  constructor(options: CustomResourceOptions<Spec, Status>) {
    const { group, version = 'v1', kind, scope = 'Namespaced', spec, status, printerColumns } = options;
    const { plural, singular = kind.toLowerCase(), listKind = `${kind}List` } = options.names;
    const apart = status !== undefined && (options.statusSubresource ?? true);
    const namespaced = scope === 'Namespaced';
    const mapping = { group, version, kind, resource: plural, namespaced, subresources: apart ? ['status'] : [] };
    super({ mapping, listKind, spec, status });
    const properties = { spec: toCrdSchema(spec, 'spec'), ...(status && { status: toCrdSchema(status, 'status') }) };
    const served = {
      name: version,
      served: true,
      storage: true,
      schema: { openAPIV3Schema: { type: 'object', required: ['spec'], properties } },
      subresources: apart ? { status: {} } : undefined,
      additionalPrinterColumns: printerColumns,
    };
    this.type = mapping;
    this.crd = copyJson({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.${group}` },
      spec: { group, scope, names: { ...options.names, kind, singular, listKind }, versions: [served] },
    });
  }

  /** A typed client, for a cluster that has the CRD. */
  client(clients: ClientSet, { namespace }: CustomClientOptions = {}): CustomResourceClient<Spec, Status> {
    const dynamic = clients.dynamic();
    return new CustomResourceClient(
      this.shape,
      dynamic,
      namespace === '*' ? undefined : namespace || dynamic.defaultNamespace,
    );
  }

  /** Ensures the CRD, then returns a typed client. */
  async install(
    clients: ClientSet,
    options: CustomClientOptions & EnsureOptions = {},
  ): Promise<CustomResourceClient<Spec, Status>> {
    await clients.crd().ensure(this.crd, options);
    return this.client(clients, options);
  }
}

/** Declares a custom kind from zod schemas. One that a CRD cannot express throws `INVALID`, naming the field. */
export function defineCustomResource<Spec extends z.ZodType, Status extends z.ZodType = z.ZodNever>(
  options: CustomResourceOptions<Spec, Status>,
): CustomResource<Spec, Status> {
  return new CustomResource(options);
}
