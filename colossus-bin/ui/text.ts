// Words and numbers as the pages show them.

/** Shows the characters that would hide, or reorder, a part of what is to be approved. */
export function withInvisiblesShown(text: string): string {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (letter) => {
    return `\\u{${letter.codePointAt(0)?.toString(16)}}`;
  });
}

/** Makes a sentence of a message that starts in lower case. */
export function sentence(message: string): string {
  const text = message.replace(/^[a-z](?=[a-z]*\s)/, (first) => first.toUpperCase());
  return /[.?!]$/.test(text) ? text : `${text}.`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/** Says briefly how long ago something was. */
export function age(time: string | number): string {
  const minutes = (Date.now() - new Date(time).getTime()) / 60_000;
  if (minutes < 1) return "now";
  if (minutes < 60) return `${Math.floor(minutes)}m`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)}h`;
  if (minutes < 7 * 24 * 60) return `${Math.floor(minutes / 60 / 24)}d`;
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}

export function duration(milliseconds: number): string {
  return milliseconds < 1000
    ? `${Math.round(milliseconds)} ms`
    : `${(milliseconds / 1000).toFixed(1)} s`;
}
