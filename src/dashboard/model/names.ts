/** A piece of a name. A piece that is `telling` sets the name apart from others, so it is the last to be cut. */
interface NamePart {
  text: string;
  telling: boolean;
}

/** Splits a name into the pieces that tell it from other names, and the pieces between them. */
export type NameSplitter = (name: string) => NamePart[];

/** Shorter names fit anywhere. Longer texts, and those with other characters, are not names. */
const LONG_NAME = /^[\w./:=,@+-]{22,320}$/;
const WORD_START = /(?=[-_./:=,@])/;
/** An image's version, or else a name's last word, is worth reading even where no neighbour differs in it. */
const ENDING = /(:[\w.-]{1,12}|[-_./=][^-_./=]{1,8})$/;
/** Cutting a piece of this length would save no room. */
const SHORT_PIECE = 3;
const FORK = Symbol('several words follow');

/** Learns where these names differ from each other: at each word before which two of them are still the same. */
export function nameSplitter(names: Iterable<string>): NameSplitter {
  const following = new Map<string, string | typeof FORK>();
  for (const name of new Set(names)) {
    if (!LONG_NAME.test(name)) continue;
    let start = '';
    for (const word of [...name.split(WORD_START), '']) {
      following.set(start, (following.get(start) ?? word) === word ? word : FORK);
      start += word;
    }
  }
  return (name) => {
    if (!LONG_NAME.test(name)) return [{ text: name, telling: false }];
    const ending = ENDING.exec(name)?.index ?? Infinity;
    const parts: NamePart[] = [];
    let start = '';
    for (const word of name.split(WORD_START)) {
      const telling = start.length >= ending || following.get(start) === FORK;
      const last = parts.at(-1);
      if (last?.telling === telling && start.length !== ending) last.text += word;
      else parts.push({ text: word, telling });
      start += word;
    }
    return parts.map(({ text, telling }) => ({ text, telling: telling || text.length <= SHORT_PIECE }));
  };
}
