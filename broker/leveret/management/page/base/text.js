// Numbers, sizes and times, in words.

export const number = (value) =>
  Number(value ?? 0).toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

export const compact = (value) => Number(value).toLocaleString("en", { notation: "compact" });

export const counted = (count, noun = "message", plural = `${noun}s`) =>
  `${number(count)} ${Number(count) === 1 ? noun : plural}`;

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${number(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(milliseconds) {
  const units = { days: 86_400_000, h: 3_600_000, min: 60_000, s: 1000 };
  const [unit, length] = Object.entries(units).find(([, each]) => milliseconds >= 2 * each) ?? [];
  return unit ? `${number(milliseconds / length)} ${unit}` : `${number(milliseconds)} ms`;
}

export const timeOfDay = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

export const dateAndTime = (time) =>
  new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

const UNSEEN = /[\p{Cc}\p{Cf}\p{Surrogate}\p{Zl}\p{Zp}]|(?! )\p{Zs}/gu;

// With all that cannot be seen spelt out. A byte that is not UTF-8 is \xNN.
export function quoted(text) {
  const spell = (letter) => {
    const code = letter.codePointAt(0).toString(16);
    const short = { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[letter];
    return short ?? (letter.isWellFormed() ? `\\u{${code}}` : `\\x${code.slice(2)}`);
  };
  return `"${text.replace(/["\\]/g, "\\$&").replace(UNSEEN, spell)}"`;
}

// A name is in quotes only if it could otherwise pass for another.
export const visible = (name) =>
  /^$|^[ "]| $/.test(name) || name.search(UNSEEN) >= 0 ? quoted(name) : name;

export function listed({ count, first }) {
  const more = count > first.length ? ` and ${number(count - first.length)} more` : "";
  return first.map(visible).join(", ") + more;
}
