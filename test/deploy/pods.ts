// Runs the pods of a namespace as local processes, since the tests can run no container. A process gets its container's
// command, variables and mounted files, and its service account's token, as the API server has them. Only paths and
// addresses are changed.
import { existsSync } from 'node:fs';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { ControlPlane } from 'annals/testing';
import { expect } from 'vitest';
import { findProgram } from '../../src/local/binaries/find.ts';
import { rawRequest } from '../gateway/support.ts';
import { withoutAwsAccount } from '../support/aws.ts';
import { Child } from '../support/child.ts';
import { cliPath } from '../support/cli.ts';
import { Network, selects } from './network.ts';

const KINDS = 'pods,deployments,statefulsets,services,networkpolicies,secrets,configmaps,persistentvolumeclaims';
const COMPONENT = 'app.kubernetes.io/component';
/** The exit code of a command that could not reach etcd. */
const UNAVAILABLE = 5;

export class Pods {
  readonly network: Network;
  readonly #cluster: ControlPlane;
  readonly #namespace: string;
  readonly #directory: string;
  #objects: any[] = [];
  /** By the pod's UID. */
  readonly #running = new Map<string, { pod; children: Child[] }>();

  constructor(cluster: ControlPlane, namespace: string, directory: string, network = new Network()) {
    this.#cluster = cluster;
    this.#namespace = namespace;
    this.#directory = join(directory, namespace);
    this.network = network;
  }

  /** Waits for the controllers to finish their rollouts, and then makes the processes and their files match the pods. */
  async sync() {
    await expect.poll(() => this.#unfinishedRollouts(), { timeout: 90_000, interval: 300 }).toEqual([]);
    await this.network.update(this.#objects);
    const pods = this.all('Pod');
    const gone = [...this.#running.keys()].filter((uid) => !pods.some(({ metadata }) => metadata.uid === uid));
    await Promise.all(gone.map((uid) => this.#stop(uid)));
    for (const pod of pods) await this.#writeVolumes(pod);
    await Promise.all(pods.filter(({ metadata }) => !this.#running.has(metadata.uid)).map((pod) => this.#start(pod)));
  }

  all(kind: string) {
    return this.#objects.filter((object) => object.kind === kind);
  }

  /** The pods of a component of the chart, such as `mirror`. */
  of(component: string) {
    return this.all('Pod').filter((pod) => selects({ [COMPONENT]: component }, pod));
  }

  /** The decoded data of a Secret. */
  secret(name: string): Record<string, string> {
    const entries = Object.entries<string>(this.#named('Secret', name).data);
    return Object.fromEntries(entries.map(([key, value]) => [key, Buffer.from(value, 'base64').toString()]));
  }

  /** What a pod's containers have printed. */
  log(pod) {
    const { children = [] } = this.#running.get(pod.metadata.uid) ?? {};
    return children.map(({ stdout, stderr }) => stdout + stderr).join('');
  }

  /** Prints the end of each pod's log, for a test that has failed. */
  printLogs() {
    for (const { pod } of this.#running.values()) console.log(`${pod.metadata.name}:\n${this.log(pod).slice(-1500)}`);
  }

  /** Like `kubectl exec`. The command must succeed. */
  async exec(pod, ...command: string[]) {
    const { code, stdout, stderr } = await (await this.#spawn(pod, pod.spec.containers[0], command)).exited;
    if (code !== 0) throw new Error(`${command.join(' ')} exited with ${code}: ${stderr}`);
    return stdout;
  }

  /** Where a claim's files are. They outlive the pods. */
  volumeOf(claim: string) {
    return join(this.#directory, 'claims', this.#named('PersistentVolumeClaim', claim).metadata.uid);
  }

  async [Symbol.asyncDispose]() {
    const children = [...this.#running.values()].flatMap((one) => one.children);
    await Promise.all(children.map((child) => child.stop('SIGKILL')));
  }

  async #unfinishedRollouts() {
    this.#objects = JSON.parse(await this.#cluster.kubectl(['get', KINDS, '-n', this.#namespace, '-o', 'json'])).items;
    const workloads = [...this.all('Deployment'), ...this.all('StatefulSet')];
    const unfinished = workloads.filter(
      ({ metadata, spec, status }) =>
        status.observedGeneration !== metadata.generation ||
        [status.replicas, status.updatedReplicas, status.readyReplicas].some((count = 0) => count !== spec.replicas),
    );
    const leaving = this.all('Pod').filter(
      (pod) => pod.metadata.deletionTimestamp || !workloads.some(({ spec }) => selects(spec.selector.matchLabels, pod)),
    );
    return [...unfinished, ...leaving].map(({ metadata, status }) => [
      metadata.name,
      status.conditions?.at(-1)?.message,
    ]);
  }

  #named(kind: string, name: string) {
    const found = this.all(kind).find(({ metadata }) => metadata.name === name);
    if (!found) throw new Error(`There is no ${kind} ${name}.`);
    return found;
  }

  #homeOf(pod) {
    return join(this.#directory, pod.metadata.uid);
  }

  #folderOf(pod, volume: string) {
    const claim = pod.spec.volumes.find(({ name }) => name === volume).persistentVolumeClaim?.claimName;
    return claim ? this.volumeOf(claim) : join(this.#homeOf(pod), 'volumes', volume);
  }

  async #writeVolumes(pod) {
    for (const volume of pod.spec.volumes) {
      const folder = this.#folderOf(pod, volume.name);
      await mkdir(folder, { recursive: true });
      for (const { secret, configMap } of volume.projected?.sources ?? [volume]) {
        if (!secret && !configMap) continue;
        const data = secret
          ? this.secret(secret.secretName ?? secret.name)
          : this.#named('ConfigMap', configMap.name).data;
        for (const { key, path } of (secret ?? configMap).items ??
          Object.keys(data).map((key) => ({ key, path: key }))) {
          if (existsSync(join(folder, path)) && (await readFile(join(folder, path), 'utf8')) === data[key]) continue;
          await writeFile(join(folder, '.next'), data[key]);
          await rename(join(folder, '.next'), join(folder, path));
        }
      }
    }
  }

  /** A kubeconfig stands in for the token that the kubelet mounts under /var/run. */
  async #writeKubeconfig(pod) {
    const request = ['create', 'token', pod.spec.serviceAccountName, '-n', this.#namespace];
    const token = (await this.#cluster.kubectl(request)).trim();
    const { server, ca } = this.#cluster;
    const kubeconfig = {
      clusters: [{ name: 'own', cluster: { server, 'certificate-authority-data': btoa(ca) } }],
      users: [{ name: 'own', user: { token } }],
      contexts: [{ name: 'own', context: { cluster: 'own', user: 'own' } }],
      'current-context': 'own',
    };
    await writeFile(join(this.#homeOf(pod), 'kubeconfig'), JSON.stringify(kubeconfig));
  }

  #variablesOf(pod, { env = [] as any[], envFrom = [] as any[] }) {
    const variables: Record<string, string> = {};
    for (const { secretRef, configMapRef } of envFrom) {
      Object.assign(
        variables,
        secretRef ? this.secret(secretRef.name) : this.#named('ConfigMap', configMapRef.name).data,
      );
    }
    for (const { name, value, valueFrom: { fieldRef, secretKeyRef } = {} as any } of env) {
      if (fieldRef) variables[name] = pod.metadata[fieldRef.fieldPath.replace('metadata.', '')];
      else if (secretKeyRef) variables[name] = this.secret(secretKeyRef.name)[secretKeyRef.key]!;
      else variables[name] = expand(value, variables);
      if (variables[name] === undefined && !secretKeyRef?.optional) throw new Error(`${name} has no value.`);
    }
    return variables;
  }

  async #spawn(pod, container, [program, ...args]: string[]) {
    const variables = this.#variablesOf(pod, container);
    const localize = (text: string) => {
      const mount = container.volumeMounts.find(({ mountPath }) => new RegExp(`(^|=)${mountPath}(/|$)`).test(text));
      if (mount) return text.replace(mount.mountPath, this.#folderOf(pod, mount.name));
      return this.network.localize(pod, text);
    };
    const home = this.#homeOf(pod);
    const env = {
      ...Object.fromEntries(Object.keys(process.env).map((name) => [name, undefined])),
      ...withoutAwsAccount(join(home, 'nowhere')),
      // Nothing can be written there, as on a read-only root.
      HOME: '/dev/null',
      KUBECONFIG: join(home, 'kubeconfig'),
      ...Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, value && localize(value)])),
    };
    const [path, ...lead] =
      program === 'annals' ? [process.execPath, await cliPath()] : [await findProgram(program as 'etcd' | 'etcdctl')];
    const localArgs = args.map((arg) => localize(expand(arg, variables)));
    const child = new Child(path!, [...lead, ...localArgs], { env, cwd: dirname(home), input: '' });
    this.#running.get(pod.metadata.uid)!.children.push(child);
    return child;
  }

  async #start(pod) {
    this.#running.set(pod.metadata.uid, { pod, children: [] });
    if (pod.spec.automountServiceAccountToken !== false) await this.#writeKubeconfig(pod);
    try {
      for (const container of pod.spec.initContainers ?? []) await this.#startContainer(pod, container, []);
      await this.#startContainer(pod, pod.spec.containers[0], ['startupProbe', 'livenessProbe', 'readinessProbe']);
    } catch (cause) {
      throw new Error(`${pod.metadata.name} did not become ready:\n${this.log(pod).slice(-3000)}`, { cause });
    }
  }

  /** Waits until the container has passed these probes. With none, it waits until the container has succeeded. */
  async #startContainer(pod, container, probes: string[], restarts = 0): Promise<void> {
    // `annals` is the entry point of the Dockerfile.
    const { process: child } = await this.#spawn(pod, container, [
      ...(container.command ?? ['annals']),
      ...container.args,
    ]);
    const passes = async (probe: string) => {
      const { scheme, port, path } = container[probe].httpGet;
      const url = `${scheme.toLowerCase()}://${this.network.addressOf(pod, port)}${path}`;
      // The kubelet does not check certificates either.
      return (await rawRequest(url, { rejectUnauthorized: false } as object)).status === 200;
    };
    const isOver = async () =>
      child.exitCode !== null || (probes.length > 0 && (await Promise.all(probes.map(passes))).every(Boolean));
    await expect.poll(isOver, { timeout: 180_000, interval: 200 }).toBe(true);
    // On a busy machine etcd may answer too late for a start. The kubelet would try again too.
    if (child.exitCode === UNAVAILABLE && restarts < 3)
      return this.#startContainer(pod, container, probes, restarts + 1);
    expect(child.exitCode).toBe(probes.length > 0 ? null : 0);
    // A mirror is ready before it has asked the cluster anything, so its start may still fail in the same way.
    child.once('exit', (code) => {
      if (code === UNAVAILABLE && !child.killed && restarts < 3)
        void this.#startContainer(pod, container, probes, restarts + 1).catch(console.error);
    });
  }

  /** Annals must end by itself, and well, within the grace period. etcd's members are killed. */
  async #stop(uid: string) {
    const { pod, children } = this.#running.get(uid)!;
    const isEtcd = pod.metadata.labels[COMPONENT] === 'etcd';
    for (const child of children.filter(({ process }) => process.exitCode === null)) {
      const deadline = setTimeout(() => void child.stop('SIGKILL'), pod.spec.terminationGracePeriodSeconds * 1000);
      const { code, stderr } = await child.stop(isEtcd ? 'SIGKILL' : 'SIGTERM').finally(() => clearTimeout(deadline));
      if (!isEtcd) expect(code, `${pod.metadata.name}: ${stderr.slice(-1000)}`).toBe(0);
    }
    this.#running.delete(uid);
  }
}

/** Replaces `$(NAME)` as the kubelet does. */
function expand(text: string, variables: Record<string, string>) {
  return text.replaceAll(/\$\((\w+)\)/g, (whole, name) => variables[name] ?? whole);
}
