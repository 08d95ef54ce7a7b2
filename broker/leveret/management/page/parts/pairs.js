// Edits headers or arguments as rows of a name, a type and a value.

import { h } from "../base/dom.js";
import { inspect, TYPES, valueOf } from "../base/exact.js";
import { button } from "./basics.js";
import { control, group } from "./fields.js";

let made = 0;

const newRow = (name = "", type = "text", text = "") => ({ name, type, text, key: ++made });

export const toRows = (table) =>
  Object.entries(table ?? {}).map(([name, value]) => {
    const [type, text] = inspect(value);
    // One line of an input cannot hold every text.
    const fits = TYPES.includes(type) && !/[\r\n]/.test(text);
    return fits ? newRow(name, type, text) : newRow(name, "JSON", JSON.stringify(value));
  });

export function fromRows(rows, beside = {}) {
  const table = new Map(Object.entries(beside));
  for (const { name, type, text } of rows.filter((row) => row.name || row.text)) {
    if (!name) throw new Error(`The value ${text} has no name.`);
    if (table.has(name)) throw new Error(`${name} is given twice.`);
    table.set(name, valueOf(type, text, name));
  }
  return Object.fromEntries(table);
}

// `doubt` may give a warning about a name.
export function pairsEditor(title, noun, rows, doubt) {
  const label = (part, index) => ({ "aria-label": `${part} of ${noun} ${index + 1}` });
  const focusOnce = (row) => (input) => row.isNew && ((row.isNew = false), input.focus());
  const line = (row, index) =>
    h(
      "div.pair",
      { key: row.key },
      control(row, "name", { ...label("Name", index), placeholder: "name", after: focusOnce(row) }),
      control(row, "type", { ...label("Type", index), options: TYPES }),
      control(row, "text", { ...label("Value", index), placeholder: "value" }),
      button("×", () => rows.splice(rows.indexOf(row), 1), label("Removal", index)),
      row.name && doubt?.(row.name) && h("small.warning", doubt(row.name)),
    );
  const add = () => rows.push({ ...newRow(), isNew: true });
  return group(title, rows.map(line), button(`Add ${noun}`, add));
}
