export { createGateway, type Gateway } from './gateway.ts';
export type {
  ApiServer,
  GatewayOptions,
  GatewayLimits,
  GroupRule,
  KubernetesOptions,
  OidcOptions,
  Permissions,
  Token,
} from './options.ts';
export type { Probes } from './probes.ts';
export { type Listening, type ListenOptions, type ServerTls, serveGateway, serveProbes } from './server.ts';
