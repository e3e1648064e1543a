export { COPIES, findCredentials, SHORTEST_RECOGNISED } from './credentials/find.ts';
export { byId, keepLive, mask, maskPair, replaceCredentials, scrub } from './credentials/mask.ts';
export { builtInRule, type CredentialOptions, type CredentialRule, credentialRule } from './credentials/names.ts';
export { countOf, encrypted, isPlaceholder, WITHHELD, withheld } from './credentials/placeholders.ts';
export { type Credential, placeholdersIn, withheldFields } from './credentials/places.ts';
