// One message: its address, properties, headers and body.

import { h } from "../base/dom.js";
import { inspect } from "../base/exact.js";
import { dateAndTime, number, size } from "../base/text.js";
import {
  button,
  connectionLink,
  download,
  exchangeLink,
  facts,
  failure,
  live,
  moment,
  note,
  queueLink,
  strong,
  tags,
  toolbar,
  traceLink,
} from "./basics.js";
import { closeButton, openDialog } from "./dialog.js";
import { pairList, pairs, spelt } from "./values.js";

export const BODY_IN_LIST = 1024;
const TEXT_SHOWN = 1024 * 1024;
const BYTES_SHOWN = 64 * 1024;
const DEATH_HEADER = /^x-(death|(first|last)-death-.*)$/;
const LAST_TIMESTAMP = 253_402_300_799;

const bytesOf = ({ payload, payload_encoding }) =>
  payload_encoding === "base64"
    ? Uint8Array.from(atob(payload), (letter) => letter.charCodeAt(0))
    : new TextEncoder().encode(payload);

function hexDump(bytes) {
  const hex = (value, width) => value.toString(16).padStart(width, "0");
  const letter = (byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "·");
  return Array.from({ length: Math.ceil(bytes.length / 16) }, (_, index) => {
    const line = [...bytes.subarray(index * 16, index * 16 + 16)];
    const digits = line.map((byte) => hex(byte, 2)).join(" ");
    return `${hex(index * 16, 6)}  ${digits.padEnd(47)}  ${line.map(letter).join("")}`;
  }).join("\n");
}

const isBinary = (message) =>
  message.payload_encoding === "base64" || /[\0-\b\x0e-\x1f]/.test(message.payload);

function body(message) {
  if (!message.payload_bytes) return note("The body is empty.");
  const attributes = { tabindex: 0, "aria-label": "Body" };
  return isBinary(message)
    ? h("pre.binary", attributes, hexDump(bytesOf(message).subarray(0, BYTES_SHOWN)))
    : h("pre", attributes, message.payload, message.truncated && h("span.note", "…"));
}

function propertyList({ headers, timestamp, delivery_mode, ...others }) {
  const meaning = (value, words) =>
    value != null && [h("code", spelt(value)), words && ` ${words}`];
  const spellings = Object.entries(others).map(([name, value]) => [name, meaning(value)]);
  return [
    facts({
      ...Object.fromEntries(spellings),
      delivery_mode: meaning(delivery_mode, delivery_mode === 2 ? "persistent" : "transient"),
      timestamp: meaning(timestamp, timestamp <= LAST_TIMESTAMP && dateAndTime(timestamp * 1000)),
    }),
    headers && [h("h3", "Headers"), pairList(headers)],
  ];
}

// Without the record of its deaths, which is long and has a line of its own.
function headersInBrief({ headers = {} }) {
  const own = Object.entries(headers).filter(([name]) => !DEATH_HEADER.test(name));
  return own.length > 0 && h("div.brief", pairs(Object.fromEntries(own)));
}

function holderOf({ connection, connection_name, consumer_tag, text, since }) {
  const holder = connection?.includes(" -> ") ? connectionLink(connection, connection_name) : text;
  return [holder, consumer_tag && [", as ", strong(consumer_tag)], ", since ", moment(since)];
}

export const addressOf = (message) => [
  exchangeLink(message.exchange),
  " → ",
  strong(message.routing_key),
];

// A publisher may fill `x-death` with anything.
const isText = (value) => inspect(value)[0] === "text";

function circumstances(message) {
  const { id, arrived, due, time, death, holder, queue, reason, cause } = message;
  const place = isText(death?.queue) && [" in ", queueLink(death.queue)];
  return {
    Trace: id && traceLink(id),
    Arrived: arrived && moment(arrived),
    Due: due && moment(due),
    [cause ? "Dropped" : "Published"]: time && moment(time),
    Because: cause && [reason, queue && [" in ", queueLink(queue)], `: ${cause}`],
    "Last died": isText(death?.reason) && [death.reason, place],
    "Held by": holder && holderOf(holder),
  };
}

const labels = (message) =>
  tags(
    size(message.payload_bytes),
    isBinary(message) && "binary",
    message.redelivered && "redelivered",
  );

// `fetch` gives the message again with so many bytes of its body, or nothing if it has left.
function open(message, fetch) {
  async function save(copy) {
    const whole = copy.truncated ? await fetch(null).catch(() => null) : copy;
    state.hasFailed = !whole;
    if (whole) download(`${(message.id ?? "message").replace(/\W/g, "_")}.bin`, bytesOf(whole));
  }
  const state = { hasFailed: false };
  const load = async (options) => (message.truncated ? await fetch(TEXT_SHOWN, options) : message);
  const describe = (found) => {
    const copy = found ?? message;
    const kept = bytesOf(copy).length;
    const shown = isBinary(copy) ? Math.min(kept, BYTES_SHOWN) : kept;
    const isWhole = found && (!copy.truncated || kept > TEXT_SHOWN - 4);
    return h(
      "article.whole",
      h("p", addressOf(copy), " ", labels(copy)),
      facts(circumstances(copy)),
      propertyList(copy.properties),
      body(copy),
      shown < copy.payload_bytes && note(`The first ${number(shown)} bytes are shown.`),
      !isWhole && failure(found ? "The rest of it was not kept." : "It has left this place."),
      state.hasFailed && failure("It has left this place, or the broker did not answer."),
      toolbar(closeButton(), isWhole && button("Download body", () => save(copy))),
    );
  };
  openDialog("Message", () => live("message", { load, isHeld: true }, describe));
}

// `lead` comes before its address, and `actions` after.
export function messageCard(message, index, { fetch, lead, actions }) {
  const again = async (truncate, options) => (await fetch(message, truncate, options)) ?? null;
  return h(
    "article",
    { key: message.handle ?? `${message.time} ${index}` },
    h(
      "header",
      lead?.(message),
      h("span", addressOf(message), " ", labels(message)),
      actions?.(message),
      button("Open", () => open(message, again)),
    ),
    facts({ ...circumstances(message), Headers: headersInBrief(message.properties) }),
    body(message),
  );
}
