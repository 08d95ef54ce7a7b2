// Where a message would go, and why. Nothing here publishes.

import { changed, here, replace } from "../base/address.js";
import { exchangePart, path } from "../base/api.js";
import { h } from "../base/dom.js";
import { remember } from "../base/memory.js";
import { number } from "../base/text.js";
import {
  button,
  card,
  exchangeLink,
  facts,
  failure,
  live,
  note,
  placeLink,
  queueLink,
  strong,
  toolbar,
  traceLink,
  warning,
} from "../parts/basics.js";
import { closeButton, openDialog } from "../parts/dialog.js";
import { field, row } from "../parts/fields.js";
import { addressOf } from "../parts/message.js";
import { fromRows, pairsEditor } from "../parts/pairs.js";
import { longTable } from "../parts/table.js";

const QUEUES_NAMED = 20;
const VERDICTS = [
  {
    title: "Result",
    show: ({ matched }) => (matched ? h("span.good", "match") : h("span.note", "miss")),
  },
  { title: "From", show: (row) => exchangeLink(row.source) },
  { title: "To", show: (row) => placeLink(row.destination_type, row.destination) },
  { title: "Why", isProse: true, show: (row) => row.reason },
];

function verdict(queues) {
  if (!queues.length) return warning("It would reach no queue.");
  const links = queues
    .slice(0, QUEUES_NAMED)
    .map((name, index) => [index > 0 && ", ", queueLink(name)]);
  const more = queues.length - links.length;
  return h("p.good", "It would reach ", links, more > 0 && ` and ${number(more)} more`, ".");
}

function explanation(exchange, routing_key, headers) {
  const target = path`exchanges/${here.vhost}/${exchangePart(exchange)}/explain`;
  const options = {
    body: { routing_key, headers },
    seconds: 5,
    absent: "Its exchange does not exist.",
  };
  return live(target, options, ({ queues, bindings, notes }, feed) =>
    h(
      "div.stack",
      { role: "status", "aria-busy": String(!feed.isCurrent) },
      verdict(queues),
      notes.map((text) => note(`Note that ${text}.`)),
      bindings.length > 0 &&
        longTable(
          "verdicts",
          bindings.toSorted((a, b) => b.matched - a.matched),
          VERDICTS,
          { key: (_, index) => index },
        ),
    ),
  );
}

export function explainRoute(exchange) {
  const headers = remember("explained headers", () => []);
  const onchange = (key) => replace(changed({ key }));
  function result() {
    try {
      return explanation(exchange, here.query.key ?? "", fromRows(headers));
    } catch (error) {
      return failure(error.message);
    }
  }
  return card(
    null,
    row(field("Routing key", { ...here.query }, "key", { onchange })),
    pairsEditor("Headers", "header", headers),
    result(),
  );
}

const DEATHS = {
  rejected: "A consumer rejected it.",
  expired: "Its time to live ran out.",
  maxlen: "The queue was at its length limit.",
  delivery_limit: "It was returned more often than the delivery limit allows.",
  refused: "The queue was full, and refused it.",
  no_route: "It had no route.",
};

function wayOfDeadLetters({ queue, routing_key, properties }) {
  const absent = "That queue no longer exists.";
  return live(path`page/queues/${here.vhost}/${queue}`, { absent }, ({ dead_letters: way }) => {
    if (!way) return note("The queue has no dead-letter exchange now. A policy can give it one.");
    const key = way.key ?? routing_key;
    return [
      h(
        "p",
        "Dead letters now go to ",
        exchangeLink(way.exchange),
        " with the key ",
        strong(key),
        ".",
      ),
      explanation(way.exchange, key, properties.headers),
    ];
  });
}

// For a message that was unroutable or dropped.
export function whyButton(message) {
  const { exchange, routing_key, properties, queue, reason, cause, id } = message;
  const describe = () => [
    facts({
      Message: addressOf(message),
      "Dropped from": queue && queueLink(queue),
      "Why it died": reason && (DEATHS[reason] ?? reason),
      "Why it went no further": cause,
      Trace: id && traceLink(id),
    }),
    h("h3", "As things are now"),
    queue ? wayOfDeadLetters(message) : explanation(exchange, routing_key, properties.headers),
    toolbar(closeButton()),
  ];
  return button("Why?", () => openDialog("Why it was not delivered", describe));
}
