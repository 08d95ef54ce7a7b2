import { get, send } from "./api.js";
import { bindForm, bindingTable } from "./bindings.js";
import { html } from "./dom.js";
import { live } from "./live.js";
import { BODY_SHOWN, messageList, publishForm } from "./messages.js";
import {
  address,
  card,
  dangerous,
  declareCard,
  exchangeLink,
  field,
  figures,
  heading,
  number,
  pagedTable,
  pairs,
  rateColumn,
  tags,
} from "./widgets.js";

const TYPES = ["direct", "fanout", "topic", "headers", "x-consistent-hash", "x-delayed-message"];

const features = (exchange) => [
  tags(
    exchange.durable && "durable",
    exchange.internal && "internal",
    exchange.auto_delete && "auto-delete",
  ),
  pairs(exchange.arguments),
];

export function exchangeList({ vhost }) {
  return [
    heading("Exchanges"),
    card(
      null,
      pagedTable(
        ["exchanges", vhost],
        [
          { title: "Name", sort: "name", show: (row) => exchangeLink(vhost, row.name) },
          { title: "Type", sort: "type", show: (row) => row.type },
          { title: "Features", show: features },
          rateColumn("In", (row) => row.message_stats.publish_in_details),
          rateColumn("Out", (row) => row.message_stats.publish_out_details),
        ],
      ),
    ),
    declareCard("exchange", vhost, TYPES),
  ];
}

export function exchangePage(_, vhost, part) {
  const path = ["exchanges", vhost, part];
  const name = part === "amq.default" ? "" : part;
  async function load() {
    const exchange = await get(path);
    const delayed = exchange.messages_delayed
      ? await get([...path, "delayed"], { truncate: BODY_SHOWN })
      : null;
    return { ...exchange, delayed };
  }
  const summary = (exchange) => [
    html("p", {}, tags(exchange.type), features(exchange)),
    figures({
      published: exchange.message_stats.publish_in,
      "routed to queues": exchange.message_stats.publish_out,
    }),
    exchange.delayed &&
      card(`Delayed: ${number(exchange.messages_delayed)}`, messageList(vhost, exchange.delayed)),
  ];
  const target = [
    field("To", "kind", { options: ["queue", "exchange"] }),
    field("Name", "destination", { required: true }),
  ];
  return [
    heading(
      name || "Default exchange",
      !part.startsWith("amq.") &&
        dangerous("Delete", `Delete ${name}?`, () =>
          send("DELETE", path).then(() => location.assign(address("exchanges"))),
        ),
    ),
    live(load, summary),
    card("Publish, or explain a route", publishForm(vhost, name)),
    card(
      "Bindings",
      bindingTable([...path, "bindings", "source"]),
      name !== "" && bindForm(vhost, { source: name }, target),
    ),
  ];
}
