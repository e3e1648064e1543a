/** The Kubernetes user whose request made a mirrored change. */
export interface User {
  /** With impersonation, this is the assumed user. */
  name: string;
  groups?: string[];
  /** The user who signed in, and then acted as `name`. Only the audit log tells this. */
  impersonatedBy?: string;
  /** The client's user agent, which the client chooses, and the address that it came from. Only the audit log tells these. */
  agent?: string;
  address?: string;
  /** `exact`: the request's versions prove that it made the change. `probable`: it is the only one that fits in time. */
  match: 'exact' | 'probable';
}

/** The delete that led a controller to delete a dependent object. */
export interface CascadeOrigin {
  /** The owner or the namespace that was deleted. A `*` stands for the Service that it was filed under. */
  key: string;
  /** When its deletion was asked for, in RFC 3339, UTC. */
  time: string;
  user: User;
}

/** Who made a mirrored change, if an audit event or an admission review has told. */
export interface Authorship {
  user?: User;
  /** Set if `user` is a controller that deleted this object because another object was deleted. */
  causedBy?: CascadeOrigin;
  /** Set if a restore made the change. */
  reason?: string;
}

const SERVICE_ACCOUNT = /^system:serviceaccount:([^:]+):([^:]+)$/;

/** `NAMESPACE/NAME` for the user name of a service account. Undefined for any other user. */
export function serviceAccountOf(name: string): string | undefined {
  return SERVICE_ACCOUNT.exec(name)?.slice(1).join('/');
}

/** Whether a user, or whoever impersonated it, has this name. A service account also goes by `NAMESPACE/NAME`. */
export function isNamed(user: User | undefined, name: string): boolean {
  return [user?.name, user?.impersonatedBy].some((own) => own && (own === name || serviceAccountOf(own) === name));
}
