import { AnnalsError } from '../../errors/index.ts';
import { NAMESPACE_NAME } from '../../k8s/objects.ts';
import { checkSecret } from './access.ts';

/** Where the API server finds the receiver. */
export interface ReceiverAddress {
  /** Such as `https://annals-audit.annals.svc:8443`. A host that ends in `.svc` is taken for a Service of the cluster. */
  url: string;
  /** The PEM certificates that vouch for the receiver. By default, those that the API server's machine trusts. */
  ca?: string | undefined;
  secret?: string | undefined;
}

/** The writes that say nothing about who changed the cluster, and are frequent: by API group, then resource. */
const NOISE = {
  '': ['events', 'endpoints', 'nodes/status'],
  'events.k8s.io': ['events'],
  'coordination.k8s.io': ['leases'],
};
/** These groups only answer questions, and store nothing. */
const REVIEW_GROUPS = ['authentication.k8s.io', 'authorization.k8s.io'];
const WRITES = ['create', 'update', 'patch', 'delete', 'deletecollection'];
const SERVICE_HOST = /^([^.]+)\.([^.]+)\.svc(\.|$)/;
/** What Kubernetes takes as a segment of the path of a webhook's Service. */
const SERVICE_PATH_SEGMENT = /^(?=.{1,253}$)[a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*$/;

function urlOf({ url, secret }: ReceiverAddress, route: 'audit' | 'admission'): URL {
  checkSecret(secret);
  const parsed = URL.canParse(url) ? new URL(url) : undefined;
  if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.href !== `${parsed.origin}/`) {
    throw new AnnalsError(
      'INVALID',
      "The receiver's address must be a scheme, a host and a port, such as https://audit.example.com:8443.",
    );
  }
  return new URL(`/annals/${route}${secret ? `/${secret}` : ''}`, parsed);
}

/** The ValidatingWebhookConfiguration that sends a cluster's writes to the receiver. It can never hold a write up for long. */
export function webhookConfiguration(address: ReceiverAddress & { namespace?: string | undefined }): object {
  const url = urlOf(address, 'admission');
  if (url.protocol !== 'https:')
    throw new AnnalsError('INVALID', 'Kubernetes calls an admission webhook only over https.');
  const [, name, serviceNamespace] = SERVICE_HOST.exec(url.hostname) ?? [];
  const { namespace = serviceNamespace, ca } = address;
  if (namespace !== undefined && !NAMESPACE_NAME.test(namespace)) {
    throw new AnnalsError('INVALID', `${JSON.stringify(namespace)} cannot be a namespace's name.`);
  }
  if (name && address.secret && !SERVICE_PATH_SEGMENT.test(address.secret)) {
    const rule = 'In the address of a Service, Kubernetes takes only small letters, digits and inner dashes';
    throw new AnnalsError('INVALID', `${rule}. Make the secret with \`openssl rand -hex 24\`.`);
  }
  const service = { name, namespace: serviceNamespace, port: Number(url.port || 443), path: url.pathname };
  const noise = Object.entries(NOISE).flatMap(([group, resources]) =>
    resources.map((resource) => `${group}/${resource}`),
  );
  const written = "request.resource.group + '/' + request.resource.resource";
  const subresource = "(has(request.subResource) && request.subResource != '' ? '/' + request.subResource : '')";
  const leftOut = [...new Set(['kube-system', namespace ?? []].flat())];
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: 'annals' },
    webhooks: [
      {
        name: 'who.annals.invalid',
        admissionReviewVersions: ['v1'],
        clientConfig: {
          ...(name ? { service } : { url: url.href }),
          ...(ca && { caBundle: Buffer.from(ca).toString('base64') }),
        },
        failurePolicy: 'Ignore',
        timeoutSeconds: 1,
        sideEffects: 'NoneOnDryRun',
        rules: [
          { apiGroups: ['*'], apiVersions: ['*'], resources: ['*/*'], operations: ['CREATE', 'UPDATE', 'DELETE'] },
        ],
        namespaceSelector: {
          matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'NotIn', values: leftOut }],
        },
        matchConditions: [
          { name: 'no-heartbeats-or-events', expression: `!(${written} + ${subresource} in ${JSON.stringify(noise)})` },
          { name: 'no-reviews', expression: `!(request.resource.group in ${JSON.stringify(REVIEW_GROUPS)})` },
        ],
      },
    ],
  };
}

/** The least that the API server must log for changes to get names. It logs no Secret's values and no token. */
export function auditPolicy(): object {
  const noise = Object.entries(NOISE).map(([group, resources]) => ({ group, resources }));
  return {
    apiVersion: 'audit.k8s.io/v1',
    kind: 'Policy',
    omitStages: ['RequestReceived', 'ResponseStarted'],
    rules: [
      { level: 'None', resources: [...noise, ...REVIEW_GROUPS.map((group) => ({ group }))] },
      { level: 'None', resources: [{ group: '', resources: ['serviceaccounts/token'] }] },
      { level: 'Metadata', verbs: WRITES, resources: [{ group: '', resources: ['secrets'] }] },
      { level: 'RequestResponse', verbs: WRITES },
    ],
  };
}

/** The file for the API server's `--audit-webhook-config-file`. */
export function auditKubeconfig(address: ReceiverAddress): object {
  const authority = address.ca && { 'certificate-authority-data': Buffer.from(address.ca).toString('base64') };
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'annals', cluster: { server: urlOf(address, 'audit').href, ...authority } }],
    contexts: [{ name: 'annals', context: { cluster: 'annals' } }],
    'current-context': 'annals',
  };
}
