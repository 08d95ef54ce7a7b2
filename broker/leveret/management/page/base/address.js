// `#/section/vhost/name?query` holds all that chooses what is shown, so Back and links keep it.

import { redraw } from "./dom.js";

// A byte that is not UTF-8 reaches the page as a lone surrogate, which has no UTF-8 form itself.
const encode = (text) =>
  String(text).replace(/\p{Surrogate}|\P{Surrogate}+/gu, (run) =>
    run.isWellFormed() ? encodeURIComponent(run) : `%u${run.charCodeAt(0).toString(16)}`,
  );

// Whatever is no escape, such as a stray `%`, stands for itself.
const decode = (text) =>
  text.replace(/%u(d[c-f][0-9a-f]{2})|(?:%[0-9a-f]{2})+/gi, (run, surrogate) =>
    surrogate
      ? String.fromCharCode(parseInt(surrogate, 16))
      : new TextDecoder("utf-8", { ignoreBOM: true }).decode(
          Uint8Array.from(run.slice(1).split("%"), (pair) => parseInt(pair, 16)),
        ),
  );

function read() {
  const [path, ...rest] = location.hash.replace(/^#\/?/, "").split("?");
  const [section, vhost, name] = path.split("/").map(decode);
  const pairs = rest.join("?").split("&").filter(Boolean);
  return {
    section: section || "overview",
    vhost: vhost || undefined,
    name: name || undefined,
    query: Object.fromEntries(pairs.map((pair) => pair.split(/=(.*)/s, 2).map(decode))),
  };
}

export const here = read();

export function address(section, name, query = {}, vhost = here.vhost) {
  const path = [section, vhost, name].filter((part) => part != null).map(encode);
  const pairs = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const search = pairs.map((pair) => pair.map(encode).join("=")).join("&");
  return `#/${path.join("/")}${search && `?${search}`}`;
}

export const changed = (query) => address(here.section, here.name, { ...here.query, ...query });

// For what outlives the screen that it began on.
export function asAt(place, describe) {
  const now = { ...here };
  Object.assign(here, place);
  try {
    return describe();
  } finally {
    Object.assign(here, now);
  }
}

function arrive() {
  const before = address(here.section, here.name);
  Object.assign(here, read());
  if (before !== address(here.section, here.name)) scrollTo(0, 0);
  redraw();
}

export function go(target) {
  if (target !== location.hash) history.pushState(null, "", target);
  arrive();
}

// For typing and corrections, which Back should not step through.
export function replace(target) {
  history.replaceState(null, "", target);
  arrive();
}

addEventListener("popstate", arrive);
