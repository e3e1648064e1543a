import type { KubeObjectBase, StatusCondition } from '../objects.ts';

/** The keyword under which the server keeps fields that a schema does not name. */
export const PRESERVE = 'x-kubernetes-preserve-unknown-fields';

/** A structural OpenAPI schema, with its keywords spelled as on the wire. */
export interface CrdSchema {
  type?: string;
  properties?: Record<string, CrdSchema>;
  additionalProperties?: CrdSchema | boolean;
  items?: CrdSchema;
  required?: string[];
  enum?: unknown[];
  pattern?: string;
  format?: string;
  nullable?: boolean;
  default?: unknown;
  allOf?: CrdSchema[];
  anyOf?: CrdSchema[];
  oneOf?: CrdSchema[];
  not?: CrdSchema;
  'x-kubernetes-validations'?: { rule: string; message?: string; optionalOldSelf?: boolean }[];
  [keyword: string]: unknown;
}

/** A column that `kubectl get` shows. */
export interface PrinterColumn {
  name: string;
  type: string;
  jsonPath: string;
  description?: string;
  priority?: number;
}

/** One version of a CRD. */
export interface CrdVersion {
  name: string;
  served: boolean;
  storage: boolean;
  schema?: { openAPIV3Schema?: CrdSchema };
  subresources?: { status?: object; scale?: object };
  additionalPrinterColumns?: PrinterColumn[];
  selectableFields?: { jsonPath: string }[];
  deprecated?: boolean;
  deprecationWarning?: string;
}

/** What a custom kind is called. */
export interface CrdNames {
  kind: string;
  plural: string;
  singular?: string;
  listKind?: string;
  shortNames?: string[];
  categories?: string[];
}

/** An `apiextensions.k8s.io/v1` CustomResourceDefinition, as wire JSON. */
export interface CustomResourceDefinition extends KubeObjectBase {
  spec: {
    group: string;
    scope: string;
    names: CrdNames;
    versions: CrdVersion[];
    conversion?: {
      strategy: string;
      webhook?: {
        conversionReviewVersions?: string[];
        clientConfig?: { caBundle?: string; url?: string; service?: Record<string, unknown> };
      };
    };
    preserveUnknownFields?: boolean;
  };
  status?: { conditions?: StatusCondition[]; storedVersions?: string[] };
}

/** One difference between two CRDs. */
export interface CrdChange {
  /** The version that the change concerns. Absent if it concerns the whole CRD. */
  version?: string;
  /** A field of the custom objects, such as `spec.ports[].name`, or else of the CRD, such as `spec.scope`. */
  path: string;
  /** Whether objects or clients that work today may stop working. A change of unknown effect counts as breaking. */
  breaking: boolean;
  reason: string;
}

/** `v1 spec.size: maximum lowered from 10 to 5`. */
export function describeChange({ version, path, reason }: CrdChange): string {
  return `${version ? `${version} ` : ''}${path}: ${reason}`;
}

/** The path of a field below `path`, which is `.` for the object itself. */
export function childPath(path: string, name: string): string {
  return path === '.' ? name : `${path}.${name}`;
}
