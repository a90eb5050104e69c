/**
 * Remembers what decoding loses, in tables beside the decoded objects.
 *
 * JavaScript cannot tell `1.0` from `1`, a Java `Long` from an `Integer`, an enum from its text or a record from a
 * map. Their owner can, so a value that JavaScript leaves alone has to be written again as it came.
 */

export interface Spelling {
  value: unknown;
  bytes: Uint8Array;
}

export type Spellings = Map<unknown, Spelling>;

/** For a container: its primitive items that would not be written as they were read, by index or key. */
export const itemSpellings = new WeakMap<object, Spellings>();

/** The same for the keys of a Map and the members of a Set. */
export const keySpellings = new WeakMap<object, Spellings>();

/** For an object with keys such as "7", which JavaScript sorts: its keys in their stored order, which a Map needs. */
export const keyOrders = new WeakMap<object, string[]>();

/** For a Date: its text, with the offset and the microseconds. */
export const dateTexts = new WeakMap<Date, string>();

/** For an object that was the value of a record: the language and type of each record around it, outermost first. */
export const recordTypes = new WeakMap<object, [string, string][]>();

export function remember(where: WeakMap<object, Spellings>, owner: object, key: unknown, spelling: Spelling): void {
  const known = where.get(owner) ?? new Map();
  where.set(owner, known.set(key, spelling));
}
