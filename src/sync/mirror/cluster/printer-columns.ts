import type { PrinterColumn } from '../../../events/index.ts';
import type { ClientSet, KubeObject, RestMapping } from '../../../k8s/index.ts';
import { resolveKind } from '../../../kinds/index.ts';
import { fullNameOf } from '../../../query/index.ts';
import { DEFINITIONS } from '../model/kinds.ts';

/** Anyone who may install a definition chooses its columns, and they must fit into a note. */
const [MOST_COLUMNS, LONGEST_COLUMN] = [20, 400];

interface Definition extends KubeObject {
  spec: { versions: { name: string; additionalPrinterColumns?: (PrinterColumn & { priority?: number })[] }[] };
}

/**
 * The columns that kubectl prints for a custom kind, except the age, which every table has. The definition is listed
 * rather than fetched, because the mirror's role allows only that.
 */
export async function readPrinterColumns(
  clients: ClientSet,
  kind: RestMapping,
  signal: AbortSignal,
): Promise<PrinterColumn[]> {
  const definitions = clients.dynamic().resource<Definition>(resolveKind([], DEFINITIONS) as RestMapping);
  const { items } = await definitions.list({ fieldSelector: `metadata.name=${fullNameOf(kind)}`, signal });
  const columns = items[0]?.spec.versions.find(({ name }) => name === kind.version)?.additionalPrinterColumns ?? [];
  return columns
    .filter(({ name, jsonPath }) => name.toLowerCase() !== 'age' && name.length + jsonPath.length <= LONGEST_COLUMN)
    .sort((a, b) => Number(Boolean(a.priority)) - Number(Boolean(b.priority)))
    .slice(0, MOST_COLUMNS)
    .map(({ name, type, jsonPath, priority }) => ({ name, type, jsonPath, ...(priority && { wide: true as const }) }));
}
