import * as z from 'zod';
import type { Operation } from './operation.ts';
import { shapes } from './shapes.ts';

const PATH_DESCRIPTIONS = {
  key: "A record's path, such as test/a. Its slashes may be sent as they are.",
  selection: 'A path or a start of one, such as pod/shop. * is any one segment. Leave it out for everything.',
};

const reference = (name: string): object => ({ schema: { $ref: `#/components/schemas/${name}` } });

function parametersOf({ takes, query, headers = {} }: Operation): object[] {
  const { properties = {}, required = [] } = z.toJSONSchema(query, { io: 'input' });
  const text = { type: 'string' };
  return [
    ...(takes === 'nothing'
      ? []
      : [{ name: 'path', in: 'path', required: true, description: PATH_DESCRIPTIONS[takes], schema: text }]),
    ...Object.entries(properties).map(([name, property]) => {
      const { description, ...schema } = property as z.core.JSONSchema.JSONSchema;
      return { name, in: 'query', required: required.includes(name), description, schema };
    }),
    ...Object.entries(headers).map(([name, description]) => ({ name, in: 'header', description, schema: text })),
  ];
}

function describe(operation: Operation): object {
  const { id, method, summary, returns, streams } = operation;
  return {
    operationId: id,
    summary,
    parameters: parametersOf(operation),
    ...((method === 'PUT' || method === 'POST') && {
      requestBody: { required: true, content: { 'application/json': { schema: {} } } },
    }),
    responses: {
      '2XX': {
        description: returns,
        content: { [streams ? 'text/event-stream' : 'application/json']: reference(returns) },
      },
      default: { description: 'A refusal or a failure', content: { 'application/problem+json': reference('Problem') } },
    },
  };
}

function plain(operationId: string, summary: string, more?: object): object {
  return { get: { operationId, summary, responses: { 200: { description: 'Plain text' } }, ...more } };
}

/** The OpenAPI document, made from the same schemas that validate requests. */
export function openApiDocument(operations: readonly Operation[], authenticated: boolean): object {
  const paths: Record<string, object> = {};
  for (const operation of operations) {
    const path = `/v1/${operation.route}${operation.takes === 'nothing' ? '' : '/{path}'}`;
    paths[path] = { ...paths[path], [operation.method.toLowerCase()]: describe(operation) };
  }
  const named = z.registry<{ id: string }>();
  for (const [id, shape] of Object.entries(shapes)) named.add(shape, { id });
  // Converted as inputs, the schemas allow further fields, which later versions may add.
  const { schemas } = z.toJSONSchema(named, { io: 'input', uri: (id) => `#/components/schemas/${id}` });
  for (const schema of Object.values(schemas)) schema.$id = schema.$schema = undefined;
  return {
    openapi: '3.1.0',
    info: { title: 'Annals', version: '1', description: 'Put /clusters/NAME before /v1 to choose among clusters.' },
    servers: [{ url: '.' }],
    security: authenticated ? [{ bearer: [] }] : [],
    paths: {
      ...paths,
      '/healthz': plain('health', 'Answers while the process runs.', { security: [] }),
      '/readyz': plain('readiness', 'Answers 503 when no etcd answers, or during shutdown.', { security: [] }),
      '/metrics': plain('metrics', "Metrics in Prometheus's text format."),
    },
    components: { schemas, securitySchemes: { bearer: { type: 'http', scheme: 'bearer' } } },
  };
}
