// The cluster's network, for pods that run as local processes. Each port of each pod is a port on loopback. A name leads
// to a pod only if the real Services say so, and only if the real network policies let the caller in.
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { join } from 'node:path';
import { freePorts } from '../../src/local/system/ports.ts';

const SERVICE_ADDRESS = /(?:([\w-]+)\.)?([\w-]+)\.([\w-]+)\.svc:(\d+)/g;

export const selects = (labels: object = {}, pod) =>
  Object.entries(labels).every(([name, value]) => pod.metadata.labels?.[name] === value);

export class Network {
  #objects: any[] = [];
  readonly #ports = new Map<string, number>();

  /** Takes in the Pods, Services and NetworkPolicies of one namespace. */
  async update(objects: any[]) {
    this.#objects = objects;
    for (const pod of this.#all('Pod')) {
      for (const { containerPort } of pod.spec.containers[0].ports) {
        const id = `${pod.metadata.name}:${containerPort}`;
        while (!this.#ports.has(id)) {
          const [port] = await freePorts(1);
          if (![...this.#ports.values()].includes(port!)) this.#ports.set(id, port!);
        }
      }
    }
  }

  /** Where a pod's port is, given by its name or its number. */
  addressOf(pod, port: string | number) {
    return `127.0.0.1:${this.#ports.get(`${pod.metadata.name}:${numberOf(pod, port)}`)}`;
  }

  /** Replaces each address in an argument or a variable of `pod`. */
  localize(pod, text: string) {
    return text
      .replaceAll(/0\.0\.0\.0:(\d+)/g, (_, port) => this.addressOf(pod, Number(port)))
      .replaceAll(SERVICE_ADDRESS, (address, host, name, namespace, port) => {
        const [found] = namespace === pod.metadata.namespace ? this.backends(name, Number(port), pod, host) : [];
        if (!found) throw new Error(`${pod.metadata.name} cannot reach ${address}.`);
        return found;
      });
  }

  /** The addresses behind a Service's port that a pod may reach. With no pod, the caller is outside the cluster. */
  backends(name: string, port: string | number, from?, host?: string): string[] {
    const service = this.#all('Service').find(({ metadata }) => metadata.name === name);
    const target = service?.spec.ports.find((one) => one.port === port || one.name === port)?.targetPort;
    const hasName = ({ spec }) =>
      service.spec.clusterIP === 'None' && spec.subdomain === name && spec.hostname === host;
    return this.#all('Pod')
      .filter((pod) => target && selects(service.spec.selector, pod) && (host === undefined || hasName(pod)))
      .filter((pod) => pod === from || this.admits(from, pod, target))
      .map((pod) => this.addressOf(pod, target));
  }

  /** Whether the policies let one pod connect to another's port. `from` is undefined for a caller outside. */
  admits(from, to, port: string | number) {
    const number = numberOf(to, port);
    const isPeer = (pod, { podSelector, namespaceSelector }) =>
      pod !== undefined &&
      (namespaceSelector ? true : pod.metadata.namespace === to.metadata.namespace) &&
      selects(podSelector?.matchLabels, pod);
    const allows = (own, other, type: 'Ingress' | 'Egress', side: 'from' | 'to') => {
      const policies = this.#all('NetworkPolicy').filter(
        ({ spec }) => own && spec.policyTypes.includes(type) && selects(spec.podSelector.matchLabels, own),
      );
      const fits = (rule) =>
        rule.ports.some((one) => one.port === number) && (rule[side]?.some((peer) => isPeer(other, peer)) ?? true);
      return policies.length === 0 || policies.some(({ spec }) => spec[type.toLowerCase()]?.some(fits));
    };
    return allows(to, from, 'Ingress', 'from') && allows(from, to, 'Egress', 'to');
  }

  /**
   * Starts the proxy through which an API server with the returned flag makes every call to a Service. A call to anything
   * but a Service of this network is refused, so that none leaves the machine.
   */
  async serveApiServer(directory: string) {
    const udsName = join(directory, 'egress.sock');
    const proxy = createServer().on('connect', ({ url }, socket) => {
      const [address, port] = url!.split(':');
      const service = this.#all('Service').find(({ spec }) => spec.clusterIP === address);
      const [backend] = service ? this.backends(service.metadata.name, Number(port)) : [];
      socket.on('error', () => {});
      if (!backend) return void socket.end('HTTP/1.1 502 No such Service\r\n\r\n');
      const upstream = connect(Number(backend.split(':')[1]), '127.0.0.1', () => {
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        socket.pipe(upstream).pipe(socket);
      });
      upstream.on('error', () => socket.destroy());
      socket.on('close', () => upstream.destroy());
    });
    await once(proxy.listen(udsName), 'listening');
    const file = join(directory, 'egress.json');
    const connection = { proxyProtocol: 'HTTPConnect', transport: { uds: { udsName } } };
    const configuration = { apiVersion: 'apiserver.k8s.io/v1beta1', kind: 'EgressSelectorConfiguration' };
    await writeFile(file, JSON.stringify({ ...configuration, egressSelections: [{ name: 'cluster', connection }] }));
    return { flag: `--egress-selector-config-file=${file}`, close: () => void proxy.close() };
  }

  #all(kind: string) {
    return this.#objects.filter((object) => object.kind === kind);
  }
}

function numberOf(pod, port: string | number): number {
  const found = pod.spec.containers[0].ports.find(({ name, containerPort }) => port === name || port === containerPort);
  if (!found) throw new Error(`${pod.metadata.name} declares no port ${port}.`);
  return found.containerPort;
}
