// The small pieces that screens are made of.

import { address, here } from "../base/address.js";
import { exchangePart, Outage } from "../base/api.js";
import { h } from "../base/dom.js";
import { follow, trouble } from "../base/feeds.js";
import { dateAndTime, number, visible } from "../base/text.js";

const LONG_NAME = 48;

export const heading = (title, ...actions) => h("header", h("h1", title), actions);
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const columns = (...cards) => h("div.columns", cards);
export const toolbar = (...content) => h("div.toolbar", content);
export const note = (...text) => h("p.note", text);
export const warning = (...text) => h("p.warning", text);
export const failure = (...text) => h("p.failure", { role: "alert" }, text);
export const link = (text, href) => h("a", { href }, text);
export const tags = (...names) => names.flat().map((each) => each && h("span.tag", each));

export const button = (text, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, text);
export const dangerButton = (text, onclick, attributes) =>
  button(text, onclick, { class: "danger", ...attributes });

export const named = (name) =>
  h("bdi.name", { class: name.length > LONG_NAME && "long" }, visible(name));
export const strong = (name) => h("b", named(name));
export const inVhost = () => [" in the virtual host ", strong(here.vhost)];

export const noSuch = (kind) =>
  `There is no ${kind} ${visible(here.name)} in the virtual host ${visible(here.vhost)}.`;

export const queueLink = (name, vhost) => link(named(name), address("queues", name, {}, vhost));
export const exchangeLink = (name, vhost) =>
  link(name ? named(name) : "(default)", address("exchanges", exchangePart(name), {}, vhost));
export const placeLink = (kind, name, vhost) =>
  (kind === "queue" ? queueLink : exchangeLink)(name, vhost);
export const connectionLink = (name, label, vhost) =>
  link(named(label || name), address("connections", name, {}, vhost));
export const traceLink = (id) => link(named(id), address("trace", undefined, { id }));

export const moment = (time) =>
  h("time", { title: new Date(time).toISOString() }, dateAndTime(time));

// An old depth is still worth seeing, but an old rate says that something is happening.
export function rate(details, show = number) {
  if (trouble()) return "?";
  return Number(details?.rate ?? 0) ? `${show(details.rate)}/s` : "–";
}

export function figures(values) {
  const figure = ([name, value]) =>
    h(
      "div.card.figure",
      h("b", typeof value === "string" ? value : number(value)),
      h("span", name),
    );
  return h("div.figures", Object.entries(values).map(figure));
}

// A fact that is false or null is left out.
export const facts = (values) =>
  h(
    "dl",
    Object.entries(values).map(
      ([name, value]) => (value || value === 0) && [h("dt", name), h("dd", value)],
    ),
  );

// Shows what `describe` makes of a feed's answers. `absent` says that there is no such thing.
export function live(target, { absent, ...options }, describe) {
  const feed = follow(target, options);
  if (feed.data !== undefined) return describe(feed.data, feed);
  if (feed.failure && !(feed.failure instanceof Outage))
    return failure((feed.failure.status === 404 && absent) || feed.failure.message);
  return note(feed.progress ?? (feed.isStale() ? "Waiting for the broker…" : "Loading…"));
}

// `screens` has a function for each tab's title, or false if this user cannot use it.
export function tabs(screens) {
  const titles = Object.keys(screens).filter((title) => screens[title]);
  const open = titles.find((title) => title.toLowerCase() === here.query.tab) ?? titles[0];
  const tab = (title, index) =>
    h(
      "a",
      {
        key: title,
        href: address(here.section, here.name, { tab: index ? title.toLowerCase() : null }),
        "aria-current": title === open && "page",
      },
      title,
    );
  return [
    h("nav.tabs", { "aria-label": "Tabs" }, titles.map(tab)),
    h("div.stack", { key: open }, screens[open]()),
  ];
}

export function download(name, content) {
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
