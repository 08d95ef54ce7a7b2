// Inputs. Each reads and writes one entry of a form's values.

import { here } from "../base/address.js";
import { path } from "../base/api.js";
import { h } from "../base/dom.js";
import { follow } from "../base/feeds.js";
import { visible } from "../base/text.js";

export function control(values, name, { options, lines, onchange, ...attributes } = {}) {
  const shared = {
    ...attributes,
    value: values[name] ?? "",
    oninput(event) {
      values[name] = event.target.value;
      onchange?.(event.target.value);
    },
  };
  const option = (each) => {
    const [value, text = value] = [each].flat();
    return h("option", { value, key: value }, text);
  };
  if (options) return h("select", shared, options.map(option));
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return h(lines ? "textarea" : "input", { ...plain, rows: lines, ...shared });
}

// An option is a value, or a value and its text.
export function field(label, values, name, { hint, caution, isWide, ...attributes } = {}) {
  return h(
    "div.field",
    { key: label, class: (isWide || attributes.lines) && "wide" },
    h("label", h("span", label), control(values, name, attributes)),
    hint && h("small", hint),
    caution && h("small.warning", caution),
  );
}

export const checkbox = (label, values, name) =>
  h(
    "label.check",
    { key: label },
    h("input", {
      type: "checkbox",
      checked: Boolean(values[name]),
      oninput: (event) => (values[name] = event.target.checked),
    }),
    label,
  );

export const row = (...content) => h("div.row", content);
export const group = (title, ...content) => h("fieldset", h("legend", title), content);

// Suggests the queues or exchanges that there are, and warns of a name that is none of them.
export function nameField(label, values, name, { kind, consequence = "", ...attributes }) {
  const text = values[name] ?? "";
  const feed = follow(path`page/names/${here.vhost}/${kind}`, {
    query: { text },
    slot: label,
    seconds: 10,
  });
  const isDefault = kind === "exchange" && text === "amq.default";
  const isMissing = text && !isDefault && feed.isCurrent && feed.data?.exists === false;
  const list = `names-${label}`.replace(/\W/g, "-");
  const caution = isMissing && `There is no ${kind} ${visible(text)}${consequence}.`;
  return [
    field(label, values, name, { list, caution, ...attributes }),
    h(
      "datalist",
      { id: list },
      feed.data?.first.map((value) => h("option", { value })),
    ),
  ];
}
