import { stringify } from 'yaml';
import { openApiDocument } from '../../src/gateway/api/openapi.ts';
import { operations } from '../../src/gateway/api/router.ts';

/** The gateway's OpenAPI document, without its prose. */
export function describeRoutes() {
  const isProse = (name, value) => ['description', 'summary'].includes(name) && typeof value === 'string';
  const { paths, components } = openApiDocument(operations, true);
  const withoutProse = (name, value) => (isProse(name, value) ? undefined : value);
  const document = stringify({ paths, components }, withoutProse, { aliasDuplicateObjects: false });
  return `# HTTP\n\n\`\`\`yaml\n${document}\`\`\`\n`;
}
