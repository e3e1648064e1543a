import { type CascadeOrigin, type Cause, type Provenance, serviceAccountOf, type User } from '../events/index.ts';
import { objectNameOf } from './relations.ts';

function describeName(name: string): string {
  const account = serviceAccountOf(name);
  return account ? `service account ${account}` : name;
}

/** A user in a few words, such as `probably dev-1 (via admin)`. */
export function describeUser({ name, impersonatedBy, match }: User): string {
  const via = impersonatedBy ? ` (via ${describeName(impersonatedBy)})` : '';
  return `${match === 'probable' ? 'probably ' : ''}${describeName(name)}${via}`;
}

/**
 * Who made a change or wrote an entry: the user, or else the tool, or else the actor. Undefined if that is not known.
 * The mirror only reports changes, so it is never their author.
 */
export function authorOf(change: Provenance & { actor: string | undefined; cause?: Cause }): string | undefined {
  const { user, cause, actor, manager, owner } = change;
  const isReported = cause === 'mirror' || cause === 'move' || owner === 'mirror';
  return user ? describeUser(user) : (manager ?? (isReported ? undefined : actor));
}

/** Why a controller deleted an object, such as `because dev-1 deleted Deployment shop/web`. */
export function describeCascade({ key, user }: CascadeOrigin): string {
  const { kind, namespace, name } = objectNameOf(key);
  return `because ${describeUser(user)} deleted ${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}
