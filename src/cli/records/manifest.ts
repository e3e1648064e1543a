import type { Entry } from '../../client/types.ts';
import { AnnalsError } from '../../errors/index.ts';
import type { MirroredObject } from '../../keys/index.ts';
import { applicablePart, isKubeObject, withheldFields } from '../../kinds/index.ts';
import { count } from '../terminal/text.ts';

/** The reason why a record cannot be given to kubectl, or undefined if it can. */
export function obstacleTo({ key, value, owner, encrypted, withheld }: Entry): AnnalsError | undefined {
  if (withheld)
    return new AnnalsError('REFUSED', `You may not read the values of ${key}, so applying it would wipe them.`);
  if (!isKubeObject(value) || !value.apiVersion || !value.kind || (owner && key.startsWith('endpoint/'))) {
    return new AnnalsError('INVALID', `${key} is not an object that kubectl can apply. Use -o yaml.`);
  }
  if (value.kind === 'Secret' && !encrypted) {
    return new AnnalsError('REFUSED', `The values of ${key} are withheld, so applying it would wipe them.`);
  }
  const [field, ...others] = withheldFields(applicablePart(value));
  if (field === undefined) return undefined;
  const where = others.length > 0 ? `${field} and ${count(others.length, 'other field')}` : field;
  return new AnnalsError(
    'REFUSED',
    `A credential of ${key} is withheld, in ${where}, so applying it would overwrite the real one. If it was stored ` +
      'encrypted, put its key in ANNALS_KEYRING. To see the rest, use -o yaml.',
  );
}

/** A record's object in a form that kubectl can apply. Throws what {@link obstacleTo} finds. */
export function manifestOf(entry: Entry): object {
  const obstacle = obstacleTo(entry);
  if (obstacle) throw obstacle;
  return applicablePart(entry.value as MirroredObject, entry.authored);
}
