/** A person or a service account for whom the sign-in provider or a cluster has vouched. */
export interface Identity {
  /** Recorded as the actor of writes, and in the log. */
  name: string;
  /** The groups that rules in the token file go by. */
  groups: readonly string[];
  /** Who this is to a cluster's RBAC. */
  subject: Subject;
  /** The only cluster in which a service account means anything. */
  cluster?: string;
  expires: Date | undefined;
}

/** A user as a cluster's RBAC names it. */
export interface Subject {
  user: string;
  groups: readonly string[];
}

/** The group that Kubernetes gives to everyone who has proved who they are. */
export const AUTHENTICATED = 'system:authenticated';

/** The start of the user name of every service account. */
export const SERVICE_ACCOUNT = 'system:serviceaccount:';
