import { randomInt } from 'node:crypto';

const generatedValues: string[] = [];

/**
 * A value that no earlier run has used: `unique('Project')` is like `Project-4k9x02mq`, and an email address stays one.
 * A param that holds it differs in each run, and its goal still replays.
 */
export function unique(stem = ''): string {
  // It starts with a digit, so that it is never mistaken for a word of the page.
  const token = `${randomInt(10)}${randomInt(36 ** 7).toString(36).padStart(7, '0')}`;
  const value = stem ? stem.replace(/(?=@[^@\s]+$)|$/, `-${token}`) : token;
  generatedValues.push(value);
  return value;
}

/** The unique values in a text, in its order. */
export function findUniqueValues(text: string): string[] {
  return generatedValues.filter((value) => text.includes(value)).sort((a, b) => text.indexOf(a) - text.indexOf(b));
}
