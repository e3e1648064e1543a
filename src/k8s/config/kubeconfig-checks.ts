import type { KubeconfigEntry, Sections } from './kubeconfig-file.ts';

// Like kubectl, we make these checks only for the cluster and the user that are about to be used.

const INTERACTIVE_MODES = ['Never', 'IfAvailable', 'Always'];

function refuseBoth<S extends keyof Sections>(
  { fields, fault }: KubeconfigEntry<S>,
  first: keyof Sections[S] & string,
  second: keyof Sections[S] & string,
): void {
  if (fields[first] && fields[second]) throw fault([second], `This cannot stand beside ${first}. Remove one of them.`);
}

/** Refuses a cluster whose settings contradict each other. */
export function checkCluster(cluster: KubeconfigEntry<'cluster'>): void {
  refuseBoth(cluster, 'certificate-authority', 'certificate-authority-data');
  refuseBoth(cluster, 'certificate-authority', 'insecure-skip-tls-verify');
  refuseBoth(cluster, 'certificate-authority-data', 'insecure-skip-tls-verify');
  const proxy = cluster.fields['proxy-url'];
  if (proxy && !/^(https?|socks5h?):\/\//.test(proxy)) {
    throw cluster.fault(['proxy-url'], 'This must begin with http://, https:// or socks5://.');
  }
}

/** Refuses a user whose settings are incomplete, or leave open who is meant. */
export function checkUser(user: KubeconfigEntry<'user'>): void {
  const { fields, fault } = user;
  refuseBoth(user, 'token', 'username');
  refuseBoth(user, 'token', 'password');
  refuseBoth(user, 'auth-provider', 'exec');
  const certificate = (['client-certificate', 'client-certificate-data'] as const).find((name) => fields[name]);
  if (certificate) {
    refuseBoth(user, 'client-certificate', 'client-certificate-data');
    refuseBoth(user, 'client-key', 'client-key-data');
    if (!fields['client-key'] && !fields['client-key-data']) {
      throw fault([certificate], 'A certificate needs its key. Add client-key or client-key-data.');
    }
  }
  const impersonates = fields['as-uid'] || fields['as-groups']?.length || Object.keys(fields['as-user-extra'] ?? {})[0];
  if (impersonates && !fields.as) throw fault(['as'], 'as-uid, as-groups and as-user-extra need a user to act as.');
  checkPlugin(user);
}

function checkPlugin({ fields: { exec }, fault }: KubeconfigEntry<'user'>): void {
  if (!exec) return;
  const { command, apiVersion = '', env = [], interactiveMode } = exec;
  if (!command) throw fault(['exec', 'command'], 'A credential plugin needs a command.');
  const [, version] = /^client\.authentication\.k8s\.io\/(v1|v1beta1)$/.exec(apiVersion) ?? [];
  if (!version) throw fault(['exec', 'apiVersion'], 'This must be client.authentication.k8s.io/v1, or v1beta1.');
  if (env.some(({ name }) => !name)) throw fault(['exec', 'env'], 'Each variable needs a name.');
  if (interactiveMode ? !INTERACTIVE_MODES.includes(interactiveMode) : version === 'v1') {
    throw fault(['exec', 'interactiveMode'], `This must be one of ${INTERACTIVE_MODES.join(', ')}.`);
  }
}
