// Named fields for a queue's arguments and for a policy's definition, which differ by an `x-`.

import { inspect, valueOf } from "../base/exact.js";
import { duration, size } from "../base/text.js";
import { field, nameField, row } from "./fields.js";
import { fromRows, pairsEditor, toRows } from "./pairs.js";

const count = (label, hint) => ({ label, type: "integer", hint });
const choice = (label, ...options) => ({ label, type: "text", options });
const exchange = (label, consequence) => ({ label, type: "text", consequence });

const SETTINGS = {
  "max-length": count("Most messages"),
  "max-length-bytes": count("Most bytes", size),
  overflow: choice("When full", "drop-head", "reject-publish", "reject-publish-dlx"),
  "message-ttl": count("Message TTL (ms)", duration),
  expires: count("Delete if unused for (ms)", duration),
  "max-age": { label: "Keep for, as in 7D", type: "text" },
  "delivery-limit": count("Delivery limit"),
  "dead-letter-exchange": exchange("Dead-letter exchange", ", so dead letters would be dropped"),
  "dead-letter-routing-key": { label: "Dead-letter routing key", type: "text" },
  "dead-letter-strategy": choice("Dead-letter strategy", "at-most-once", "at-least-once"),
  "max-priority": count("Highest priority"),
  "single-active-consumer": { ...choice("Single active consumer", "true"), type: "boolean" },
  "consumer-timeout": count("Time to ack (ms)", duration),
  "alternate-exchange": exchange("Alternate exchange", ", so nothing would reach it"),
};

// A setting that can make a queue lose messages that it holds.
export const LOSING = /^(max-length|max-length-bytes|message-ttl|expires|max-age|delivery-limit)$/;

// `known` has the names that this kind of thing takes, with their prefix if they have one.
const offered = (known) =>
  Object.entries(SETTINGS).flatMap(([key, setting]) =>
    [key, `x-${key}`].filter((name) => known.includes(name)).map((name) => [name, setting]),
  );

export function settingsFrom(table, known) {
  const [named, other] = [{}, { ...table }];
  for (const [name, setting] of offered(known).filter(([name]) => name in table)) {
    const [type, spelt] = inspect(table[name]);
    const text = spelt || (setting.consequence ? "amq.default" : "");
    if (type !== setting.type || !text || /[\r\n]/.test(text)) continue;
    named[name] = text;
    delete other[name];
  }
  return { named, other: toRows(other) };
}

export function settingsTable({ named, other }, known) {
  const given = offered(known).filter(([name]) => named[name]);
  const read = ([name, { label, type, consequence }]) => [
    name,
    consequence && named[name] === "amq.default" ? "" : valueOf(type, named[name], label),
  ];
  return fromRows(other, Object.fromEntries(given.map(read)));
}

export function settingsFields({ named, other }, known, noun, doubt) {
  const deadLettersTo = named["x-dead-letter-exchange"] ?? named["dead-letter-exchange"];
  function input([name, { label, type, options, hint, consequence }]) {
    if (consequence) {
      const help = "The default exchange is amq.default.";
      return nameField(label, named, name, { kind: "exchange", consequence, hint: help });
    }
    if (name.endsWith("routing-key") && deadLettersTo === "amq.default")
      return nameField(label, named, name, { kind: "queue" });
    return field(label, named, name, {
      options: options && [["", "not set"], ...options],
      inputmode: type === "integer" && "numeric",
      hint: /^\d+$/.test(named[name]) && hint?.(Number(named[name])),
    });
  }
  return [row(offered(known).map(input)), pairsEditor(`Other ${noun}s`, noun, other, doubt)];
}
