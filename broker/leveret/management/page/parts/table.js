// Tables. Their filter, order and page are in the address.

import { changed, go, here, replace } from "../base/address.js";
import { h } from "../base/dom.js";
import { remember } from "../base/memory.js";
import { number } from "../base/text.js";
import { button, live, note, rate, toolbar } from "./basics.js";

const PAGE_SIZE = 50;

export const countColumn = (title, field) => ({
  title,
  sort: field,
  isNumeric: true,
  show: (row) => number(row[field]),
});

export const rateColumn = (title, field, show) => ({
  title,
  sort: `${field}.rate`,
  isNumeric: true,
  show: (row) =>
    rate(
      field.split(".").reduce((part, name) => part?.[name], row),
      show,
    ),
});

export const actionColumn = (show) => ({ title: "", isNumeric: true, show });

// A column has a `title` and a `show`. It may be numeric, and name a field to `sort` by.
export function table(rows, layout, { key = (row) => row.name, empty = "None.", order } = {}) {
  const columns = layout.filter(Boolean);
  const kind = (column) => ({ class: column.isNumeric ? "numeric" : column.isProse && "prose" });
  const title = (column) => {
    if (!(order && column.sort)) return h("th", kind(column), column.title);
    const way = order.isReversed ? "descending" : "ascending";
    return h(
      "th",
      { ...kind(column), "aria-sort": column.sort === order.sort && way },
      button(column.title, () => order.choose(column)),
    );
  };
  const line = (row, index) =>
    h(
      "tr",
      { key: JSON.stringify(key(row, index)) },
      columns.map((column) => h("td", kind(column), column.show(row))),
    );
  if (!rows.length) return note(empty);
  return h(
    "div.scroll",
    h("table", h("thead", h("tr", columns.map(title))), h("tbody", rows.map(line))),
  );
}

export function pager(page, isLast, text, turn) {
  const step = (label, to, isOff) =>
    button(label, () => isOff || turn(to), { "aria-disabled": String(isOff) });
  return (
    (page > 1 || !isLast) &&
    h("footer", text, step("Previous", page - 1, page === 1), step("Next", page + 1, isLast))
  );
}

export const pageIn = (text) => Math.min(1e9, Math.max(1, parseInt(text) || 1));

export const searchBox = (label, word, pageWord = "page") =>
  h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    value: here.query[word] ?? "",
    oninput: (event) => replace(changed({ [word]: event.target.value, [pageWord]: null })),
  });

// The broker filters, sorts and pages, so the browser never holds more than one page. Of two tables
// on a screen, one needs a `prefix` for its part of the address. `only` narrows the query further.
export function pagedTable(target, layout, { prefix = "", filter, add, only, ...options } = {}) {
  const [NAME, SORT, PAGE] = ["name", "sort", "page"].map((word) => prefix + word);
  const [, minus, sort] = (here.query[SORT] ?? "").match(/^(-?)(.*)/);
  const [name, page] = [here.query[NAME], pageIn(here.query[PAGE])];
  const order = {
    sort,
    isReversed: Boolean(minus),
    choose(column) {
      const descends = column.sort === sort ? !minus : column.isNumeric;
      go(changed({ [SORT]: `${descends ? "-" : ""}${column.sort}`, [PAGE]: null }));
    },
  };
  const query = { ...only, name, sort, sort_reverse: !!minus, page, page_size: PAGE_SIZE };
  const describe = (answer, feed) => {
    if (feed.isCurrent && answer.page !== page) replace(changed({ [PAGE]: answer.page }));
    const empty = answer.total_count ? "Nothing fits the filter." : options.empty;
    const count = `of ${number(answer.page_count)}, ${number(answer.filtered_count)} in all`;
    return [
      table(answer.items, layout, { ...options, empty, order }),
      pager(answer.page, answer.page >= answer.page_count, `Page ${answer.page} ${count}`, (to) =>
        go(changed({ [PAGE]: to })),
      ),
    ];
  };
  return [
    filter && toolbar(searchBox(filter, NAME, PAGE), h("span.spacer"), add),
    live(target, { query }, describe),
  ];
}

// For rows that come all at once, inside a larger answer.
export function longTable(name, rows, layout, options) {
  const state = remember(["table", name], () => ({ page: 1 }));
  const last = Math.max(1, Math.ceil(rows.length / PAGE_SIZE));
  const page = Math.min(state.page, last);
  return [
    table(rows.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE), layout, options),
    pager(page, page === last, `Page ${page} of ${number(last)}`, (to) => (state.page = to)),
  ];
}
