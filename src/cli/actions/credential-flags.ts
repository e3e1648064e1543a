import type { CredentialOptions } from '../../kinds/index.ts';

/** `--credential` and `--not-credential`. Each value may list several names, with commas between them. */
export interface CredentialFlags {
  credential?: string[];
  notCredential?: string[];
}

export function credentialsOf({ credential, notCredential }: CredentialFlags): CredentialOptions | undefined {
  const [add, exempt] = [credential, notCredential].map((given) => given?.flatMap((names) => names.split(',')));
  return (add ?? exempt) && { add, exempt };
}
