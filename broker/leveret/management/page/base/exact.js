// JSON that changes no value: not a 64-bit integer, not 1.0, and not bytes or a timestamp.

const MARK = "\ud800";

// A number that JavaScript would spell otherwise. In arithmetic it is the nearest that there is.
class Exact {
  constructor(source) {
    this.source = source;
  }
  valueOf() {
    return Number(this.source);
  }
  toString() {
    return this.source;
  }
  toJSON() {
    return JSON.rawJSON(this.source);
  }
}

export const parse = (text) =>
  JSON.parse(text, (_, value, { source }) =>
    typeof value === "number" && String(value) !== source ? new Exact(source) : value,
  );

const marked = (type, text) => `${MARK}${type}:${text}`;

// Gives its type, and its text.
export function inspect(value) {
  if (typeof value === "string")
    return value.startsWith(MARK) ? value.slice(1).split(":") : ["text", value];
  if (typeof value === "number" || value instanceof Exact)
    return [/^-?\d+$/.test(String(value)) ? "integer" : "float", String(value)];
  return [typeof value === "boolean" ? "boolean" : "JSON", JSON.stringify(value)];
}

function asJson(text) {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

function asFloat(text) {
  const spelt = String(Number(text));
  if (text && Number.isFinite(Number(text)))
    return new Exact(/[.e]/.test(spelt) ? spelt : `${spelt}.0`);
}

function asTime(text) {
  const seconds = /^\d+$/.test(text) ? Number(text) : Math.floor(Date.parse(text) / 1000);
  if (seconds >= 0) return marked("time", seconds);
}

// For each type: how to read it, giving undefined for a failure, and what to say then.
const READERS = {
  text: [(text) => text],
  integer: [
    (text) => (/^-?\d+$/.test(text) ? new Exact(String(BigInt(text))) : undefined),
    "a whole number",
  ],
  float: [asFloat, "a number"],
  boolean: [(text) => ({ true: true, false: false })[text.toLowerCase()], "true or false"],
  bytes: [
    (text) => (/^([0-9a-f]{2}\s*)*$/i.test(text) ? marked("bytes", text) : undefined),
    "pairs of hexadecimal digits",
  ],
  time: [asTime, "a date, or seconds since 1970"],
  JSON: [asJson, 'JSON, such as ["a", 1]'],
};

export const TYPES = Object.keys(READERS);

export function valueOf(type, text, label) {
  const [read, wanted] = READERS[type];
  const value = read(type === "text" ? text : text.trim());
  if (value === undefined) throw new Error(`${label} must be ${wanted}.`);
  return value;
}
