// Showing and publishing messages.

import { exchangePart, send } from "./api.js";
import { html } from "./dom.js";
import {
  bytes,
  exchangeLink,
  field,
  form,
  note,
  pairs,
  parseObject,
  table,
  tags,
} from "./widgets.js";

export const BODY_SHOWN = 4096;

export function messageList(vhost, messages) {
  const item = ({ properties: { headers, ...properties }, ...message }) =>
    html(
      "article",
      {},
      html(
        "div",
        {},
        exchangeLink(vhost, message.exchange),
        " → ",
        html("b", {}, message.routing_key || "(no key)"),
        " ",
        tags(
          bytes(message.payload_bytes),
          message.redelivered && "redelivered",
          message.time,
          message.due && `due ${message.due}`,
          message.payload_encoding === "base64" && "base64",
        ),
        pairs(properties),
        pairs(headers),
      ),
      html("pre", {}, message.payload, message.payload_bytes > BODY_SHOWN && "…"),
    );
  return messages.length ? messages.map(item) : note("No messages.");
}

function explanation(vhost, { queues, bindings, notes }) {
  return [
    html(
      "p",
      { class: queues.length ? "good" : "error" },
      `Routed to ${queues.join(", ") || "no queue"}.`,
    ),
    bindings.length > 0 &&
      table(bindings.toSorted((a, b) => b.matched - a.matched).slice(0, 200), [
        {
          title: "Result",
          show: ({ matched }) =>
            html("span", { class: matched ? "good" : "note" }, matched ? "match" : "miss"),
        },
        { title: "From", show: (row) => exchangeLink(vhost, row.source) },
        { title: "To", show: (row) => row.destination },
        { title: "Why", show: (row) => row.reason },
      ]),
    notes.map(note),
  ];
}

export function publishForm(vhost, exchange, key = "") {
  const post = (action, body) =>
    send("POST", ["exchanges", vhost, exchangePart(exchange), action], body);
  const fields = [
    field("Routing key", "routing_key", { value: key }),
    field("Headers (JSON)", "headers"),
    field("Body", "payload", { lines: 3 }),
  ];
  return form(fields, {
    async Publish({ routing_key, headers, payload }) {
      const properties = {
        delivery_mode: 2,
        headers: headers ? parseObject(headers, "Headers") : null,
      };
      const { routed } = await post("publish", {
        routing_key,
        properties,
        payload,
        payload_encoding: "string",
      });
      return html(
        "p",
        { class: routed ? "good" : "error" },
        routed ? "Published." : "Published, but no queue took it.",
      );
    },
    "Explain route": async ({ routing_key, headers }) =>
      explanation(
        vhost,
        await post("explain", { routing_key, headers: parseObject(headers, "Headers") }),
      ),
  });
}
