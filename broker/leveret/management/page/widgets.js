// The pieces that views are made of.

import { exchangePart, get, joinPath, send } from "./api.js";
import { html, put } from "./dom.js";
import { live, refresh } from "./live.js";

const PAGE_SIZE = 50;

export const number = (value) =>
  (value ?? 0).toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
export const compact = (value) => value.toLocaleString("en", { notation: "compact" });
const rate = (details) => (details?.rate ? `${number(details.rate)}/s` : "–");
export const address = (...parts) => `#/${joinPath(parts)}`;
export const link = (text, ...parts) => html("a", { href: address(...parts) }, text);
export const queueLink = (vhost, name) => link(name, "queues", vhost, name);
export const exchangeLink = (vhost, name) =>
  link(name || "(default)", "exchanges", vhost, exchangePart(name));
export const tags = (...names) =>
  names
    .flat()
    .filter(Boolean)
    .map((name) => html("span", { class: "tag" }, name));
export const pairs = (table) =>
  tags(
    Object.entries(table ?? {})
      .filter(([, value]) => value !== undefined)
      .map(([name, value]) => `${name}: ${JSON.stringify(value)}`),
  );
export const heading = (title, ...rest) => html("header", {}, html("h1", {}, title), rest);
export const card = (title, ...content) =>
  html("section", { class: "card" }, title && html("h2", {}, title), content);
export const columns = (...cards) => html("div", { class: "columns" }, cards);
export const note = (text) => html("p", { class: "note" }, text);

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(count || 1) / 10));
  return `${number(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function figures(values) {
  const shown = (value) => (typeof value === "string" ? value : number(value));
  const figure = ([name, value]) =>
    html("div", { class: "card figure" }, html("b", {}, shown(value)), html("span", {}, name));
  return html("div", { class: "figures" }, Object.entries(values).map(figure));
}

export const rateColumn = (title, details) => ({
  title,
  numeric: true,
  show: (row) => rate(details(row)),
});

// A column has a `title` and a `show`; and may be `numeric`, or have a field to `sort` by.
export function table(rows, layout, onSort, order = {}) {
  if (!rows.length) return note("None.");
  const kind = (column) => ({ class: column.numeric && "numeric" });
  const arrow = (column) => (column.sort === order.sort ? (order.sort_reverse ? " ↓" : " ↑") : "");
  const title = (column) =>
    onSort && column.sort
      ? html("button", { onclick: () => onSort(column) }, column.title, arrow(column))
      : column.title;
  const line = (row) =>
    html(
      "tr",
      {},
      layout.map((column) => html("td", kind(column), column.show(row))),
    );
  const head = html(
    "tr",
    {},
    layout.map((column) => html("th", kind(column), title(column))),
  );
  return html(
    "div",
    { class: "scroll" },
    html("table", {}, html("thead", {}, head), html("tbody", {}, rows.map(line))),
  );
}

// The broker filters, sorts and pages, so the browser never holds more than one page.
export function pagedTable(path, layout, { filter = true } = {}) {
  const query = { page: 1, page_size: PAGE_SIZE };
  const change = (changes) => {
    Object.assign(query, { page: 1 }, changes);
    body.update();
  };
  const sortBy = ({ sort, numeric }) =>
    change({ sort, sort_reverse: sort === query.sort ? !query.sort_reverse : !!numeric });
  const step = (text, page, last) =>
    html("button", { disabled: page < 1 || page > last, onclick: () => change({ page }) }, text);
  const load = async () => ({ ...(await get(path, query)), order: { ...query } });
  const body = live(load, ({ items, page, page_count, filtered_count, order }) => [
    table(items, layout, sortBy, order),
    page_count > 1 &&
      html(
        "footer",
        {},
        `Page ${page} of ${number(page_count)}, ${number(filtered_count)} in all`,
        step("Previous", page - 1, page_count),
        step("Next", page + 1, page_count),
      ),
  ]);
  const oninput = (event) => change({ name: event.target.value });
  return [
    filter &&
      html("input", {
        type: "search",
        placeholder: "Filter by name",
        "aria-label": "Filter by name",
        oninput,
      }),
    body,
  ];
}

export function field(label, name, { options, lines, ...attributes } = {}) {
  const control = options
    ? html(
        "select",
        { name, ...attributes },
        options.map((option) => html("option", {}, option)),
      )
    : html(lines ? "textarea" : "input", { name, rows: lines, spellcheck: "false", ...attributes });
  return html("label", { class: lines && "wide" }, html("span", {}, label), control);
}

export function parseObject(text, what) {
  try {
    return JSON.parse(text.trim() || "{}");
  } catch {
    throw new Error(`${what} must be JSON, such as {"name": "value"}`);
  }
}

// `actions` maps each button's label to a function of the form's values, whose result is shown.
export function form(fields, actions) {
  const result = html("div", { class: "result", role: "status" });
  const buttons = Object.keys(actions).map((label, index) =>
    html("button", { class: index ? null : "primary", value: label }, label),
  );
  async function onsubmit(event) {
    event.preventDefault();
    try {
      put(
        result,
        await actions[event.submitter.value](Object.fromEntries(new FormData(event.target))),
      );
      refresh();
    } catch (error) {
      put(result, html("p", { class: "error" }, error.message));
    }
  }
  return html("form", { onsubmit }, html("div", { class: "fields" }, fields, buttons), result);
}

export function declareCard(kind, vhost, types) {
  const fields = [
    field("Name", "name", { required: true }),
    field("Type", "type", { options: types }),
    field("Arguments (JSON)", "table"),
  ];
  const declare = ({ name, type, table }) =>
    send("PUT", [`${kind}s`, vhost, name], {
      type,
      durable: true,
      arguments: parseObject(table, "Arguments"),
    });
  return card(`Add a durable ${kind}`, form(fields, { [`Add ${kind}`]: declare }));
}

export function dangerous(label, question, action) {
  const onclick = () =>
    confirm(question) && action().then(refresh, (error) => alert(error.message));
  return html("button", { class: "danger", onclick }, label);
}
