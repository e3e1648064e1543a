import { crc32 } from 'node:zlib';
import { AnnalsError } from '../../../errors/index.ts';
import { isFields, parseJson, printJson } from '../../../text/index.ts';
import { EXPORT_FORMAT, type ExportHeader, type ExportLine, lineSchema } from './lines.ts';

/** Several times the longest line that an export has, which is that of a large encrypted value. */
export const MOST_LINE_CHARACTERS = 32 * 2 ** 20;

/** The order in which the types of lines must come. A chunk may come anywhere, just before its first use. */
const ORDER = { 'annals-export': 0, collection: 1, note: 2, revision: 3, change: 3, record: 4, end: 5 };

/**
 * The lines of an export, each checked as it comes. It ends without an error only if the export is whole and unchanged.
 * How the file is encoded, and how its lines are ended or spaced, does not matter.
 */
export async function* parseExport(bytes: AsyncIterable<Uint8Array>, name: string): AsyncGenerator<ExportLine> {
  const checker = new LineChecker(name);
  let rest = '';
  for await (const text of decode(bytes, checker)) {
    // A CR at the very end is held over, as it may be half of a CRLF.
    const held: string = rest.endsWith('\r') ? '\r' : '';
    const lines = (held + text).split(/\r?\n|\r(?!$)/);
    lines[0] = rest.slice(0, rest.length - held.length) + lines[0]!;
    rest = lines.pop()!;
    for (const line of lines) {
      const parsed = checker.take(line);
      if (parsed) yield parsed;
    }
    if (rest.length > MOST_LINE_CHARACTERS) {
      throw new AnnalsError('TOO_LARGE', `${checker.place} is longer than any line of an export.`);
    }
  }
  const last = checker.take(rest, true);
  checker.finish();
  if (last) yield last;
}

async function* decode(bytes: AsyncIterable<Uint8Array>, checker: LineChecker): AsyncGenerator<string> {
  // Loaded only now, as few programs import.
  const { decoderFor } = await import('../../../text/bytes.ts');
  let decoder: InstanceType<typeof TextDecoder> | undefined;
  let start: Uint8Array = Buffer.alloc(0);
  for await (const part of bytes) {
    if (!decoder && (start = Buffer.concat([start, part])).length < 2) continue;
    const input = decoder ? part : start;
    decoder ??= decoderFor(start);
    let text: string;
    try {
      text = decoder.decode(input, { stream: true });
    } catch {
      throw checker.invalid(
        'from here on it is not UTF-8 text, nor UTF-16 with a byte order mark. ' +
          'If it is compressed, unpack it, as with gunzip. Otherwise save it as UTF-8',
      );
    }
    yield text;
  }
}

class LineChecker {
  readonly #name: string;
  #number = 1;
  #header: ExportHeader | undefined;
  #stage = -1;
  #rev = 0;
  #crc = 0;
  readonly #counts = { record: 0, change: 0 };

  constructor(name: string) {
    this.#name = name;
  }

  get place(): string {
    return `${this.#name}, line ${this.#number},`;
  }

  invalid(why: string): AnnalsError {
    return new AnnalsError('INVALID', `${this.place} cannot be imported: ${why}.`);
  }

  /** Undefined for a blank line. */
  take(text: string, isLast = false): ExportLine | undefined {
    const trimmed = text.trim();
    const line = trimmed === '' ? undefined : this.#check(trimmed, isLast);
    this.#number++;
    return line;
  }

  finish(): void {
    if (this.#stage === -1)
      throw new AnnalsError('INVALID', `${this.#name} is empty. Name a file from \`annals export\`.`);
    if (this.#stage !== ORDER.end) throw this.#truncated();
  }

  #truncated(): AnnalsError {
    return new AnnalsError('INVALID', `${this.#name} is truncated: its end line is missing. Copy or export it again.`);
  }

  #check(text: string, isLast: boolean): ExportLine {
    if (this.#stage === ORDER.end) throw this.invalid('it follows the end line. Import each export by itself');
    let json: unknown;
    let canonical: string;
    try {
      json = parseJson(text);
      canonical = printJson(json);
    } catch (error) {
      if (!this.#header && !text.includes('annals-export')) this.#checkHeader(undefined);
      // The parser's message quotes the line, which may hold anything.
      throw isLast
        ? this.#truncated()
        : this.invalid(error instanceof SyntaxError ? 'it is not JSON' : 'it is nested too deeply');
    }
    if (!this.#header) this.#checkHeader(json);
    const { error } = lineSchema.safeParse(json);
    if (error) throw this.invalid(`${error.issues[0]!.path.join('.') || 'the line'}: ${error.issues[0]!.message}`);
    const line = json as ExportLine;
    this.#checkPlace(line);
    this.#crc = crc32(`${canonical}\n`, this.#crc);
    return line;
  }

  #checkHeader(json: unknown): void {
    if (!isFields(json) || json.type !== 'annals-export') {
      throw this.invalid(
        'an export begins with its header, and has one JSON object a line. Name a file from `annals export`',
      );
    }
    if (typeof json.format === 'number' && json.format > EXPORT_FORMAT) {
      throw new AnnalsError(
        'UNSUPPORTED_FORMAT',
        `${this.#name} is in format ${json.format}, and this Annals knows formats up to ${EXPORT_FORMAT}. Upgrade Annals.`,
      );
    }
  }

  #checkPlace(line: ExportLine): void {
    if (line.type === 'chunk') return;
    if (ORDER[line.type] < this.#stage || (line.type === 'annals-export' && this.#header)) {
      throw this.invalid(`a line of type ${line.type} cannot come here`);
    }
    this.#stage = ORDER[line.type];
    if (line.type === 'annals-export') this.#header = line;
    const { through, after } = this.#header!;
    if (line.type === 'revision') {
      if (line.rev <= Math.max(this.#rev, after?.rev ?? 0) || line.rev > through.rev) {
        throw this.invalid(`revision ${line.rev} is out of order`);
      }
      this.#rev = line.rev;
    } else if (line.type === 'change' && (line.rev !== this.#rev || this.#rev === 0)) {
      throw this.invalid(`the change at revision ${line.rev} does not follow that revision's line`);
    }
    if (line.type === 'change' || line.type === 'record') this.#counts[line.type]++;
    if (line.type !== 'end') return;
    if (line.changes !== this.#counts.change || line.records !== this.#counts.record) {
      const found = `${this.#counts.change} and ${this.#counts.record}`;
      throw this.invalid(`it counts ${line.changes} changes and ${line.records} records, and the file has ${found}`);
    }
    if (line.crc !== this.#crc) throw this.invalid('the checksum is wrong, so the file was changed or damaged');
  }
}
