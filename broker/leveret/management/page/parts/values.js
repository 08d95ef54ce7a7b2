// Headers, arguments and the like, shown so that no two values look the same.

import { h } from "../base/dom.js";
import { inspect } from "../base/exact.js";
import { dateAndTime, quoted, visible } from "../base/text.js";
import { named } from "./basics.js";

export function spelt(value) {
  const [type, text] = inspect(value);
  if (type === "text") return quoted(text);
  if (type === "bytes") return `bytes(${text.replace(/..(?!$)/g, "$& ")})`;
  if (type === "time") return `time(${dateAndTime(text * 1000)})`;
  if (type === "decimal") return `decimal(${text})`;
  if (type !== "JSON" || value === null) return text;
  return Array.isArray(value) ? `[${value.map(spelt).join(", ")}]` : `{${lines(value).join(", ")}}`;
}

export const lines = (table) =>
  Object.entries(table ?? {}).map(([name, value]) => `${visible(name)}: ${spelt(value)}`);

export const pairs = (table) => lines(table).map((line) => h("code.tag", line));

export const pairList = (table) =>
  h(
    "dl",
    Object.entries(table).map(([name, value]) => [
      h("dt", named(name)),
      h("dd", h("code", spelt(value))),
    ]),
  );
