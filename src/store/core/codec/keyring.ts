import { createCipheriv, createDecipheriv, createHash, createHmac, hkdfSync, randomBytes } from 'node:crypto';
import { AnnalsError } from '../../../errors/index.ts';

const CIPHER = 'aes-256-gcm';
const [KEY_BYTES, NONCE_BYTES, TAG_BYTES] = [32, 12, 16];

export interface Ciphertext {
  /** Names the key, by a hash of it. */
  key: string;
  /** Nonce, encrypted JSON and tag, in base64. */
  data: string;
}

/** A new key for the `keyring` option. */
export function generateKey(): string {
  return randomBytes(KEY_BYTES).toString('base64');
}

/** Encrypts with its first key and decrypts with any. A ciphertext opens only at the path that it was made for. */
export class Keyring {
  readonly #keys = new Map<string, Buffer>();
  #digestKey: Buffer | undefined;

  constructor(keys: readonly string[]) {
    for (const [index, text] of keys.entries()) {
      const key = Buffer.from(text, 'base64');
      if (key.length !== KEY_BYTES) {
        throw new AnnalsError('INVALID', `Key ${index + 1} of the keyring is not one that \`annals keygen\` made.`);
      }
      this.#keys.set(createHash('sha256').update(key).digest('hex').slice(0, 12), key);
    }
  }

  get isEmpty(): boolean {
    return this.#keys.size === 0;
  }

  has(key: Ciphertext['key']): boolean {
    return this.#keys.has(key);
  }

  /** A digest, in hexadecimal, that only the holder of the first key can compute. The keyring must not be empty. */
  digest(text: string): string {
    const [first] = this.#keys.values();
    this.#digestKey ??= Buffer.from(hkdfSync('sha256', first!, '', 'annals digest', KEY_BYTES));
    return createHmac('sha256', this.#digestKey).update(text).digest('hex');
  }

  encrypt(json: string | Buffer, path: string): Ciphertext {
    const [first] = this.#keys;
    if (!first) {
      throw new AnnalsError(
        'NO_KEY',
        `${path} must be encrypted, and no key is set. Run \`annals keygen\`, and put its key in ANNALS_KEYRING or the keyring option.`,
      );
    }
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, first[1], nonce).setAAD(Buffer.from(path));
    const data = Buffer.concat([nonce, cipher.update(json), cipher.final(), cipher.getAuthTag()]);
    return { key: first[0], data: data.toString('base64') };
  }

  decrypt(ciphertext: Ciphertext, path: string): string {
    const key = this.#keys.get(ciphertext.key);
    if (!key)
      throw new AnnalsError('NO_KEY', `it is encrypted with the key ${ciphertext.key}, which the keyring lacks`);
    try {
      // An outside edit may have put an object here, whose `length` Buffer would believe.
      const data = Buffer.from(typeof ciphertext.data === 'string' ? ciphertext.data : '', 'base64');
      const decipher = createDecipheriv(CIPHER, key, data.subarray(0, NONCE_BYTES), { authTagLength: TAG_BYTES });
      decipher.setAAD(Buffer.from(path)).setAuthTag(data.subarray(-TAG_BYTES));
      return Buffer.concat([decipher.update(data.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]).toString();
    } catch {
      throw new AnnalsError('CORRUPT', 'it does not decrypt: it was altered, or copied from another path');
    }
  }
}
