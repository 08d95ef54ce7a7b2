// The bindings of one queue or exchange.

import { exchangePart, send } from "./api.js";
import {
  dangerous,
  exchangeLink,
  field,
  form,
  pagedTable,
  pairs,
  parseObject,
  queueLink,
} from "./widgets.js";

const between = (vhost, source, kind, destination) => [
  "bindings",
  vhost,
  "e",
  exchangePart(source),
  kind[0],
  destination,
];

function unbind({ vhost, source, destination_type, destination, properties_key }) {
  const path = [...between(vhost, source, destination_type, destination), properties_key];
  return (
    source !== "" &&
    dangerous("Unbind", `Unbind ${destination} from ${source}?`, () => send("DELETE", path))
  );
}

export function bindingTable(path) {
  const layout = [
    { title: "From", show: (row) => exchangeLink(row.vhost, row.source) },
    { title: "Key", show: (row) => [row.routing_key, " ", pairs(row.arguments)] },
    {
      title: "To",
      show: (row) =>
        (row.destination_type === "queue" ? queueLink : exchangeLink)(row.vhost, row.destination),
    },
    { title: "", show: unbind, numeric: true },
  ];
  return pagedTable(path, layout, { filter: false });
}

export function bindForm(vhost, known, fields) {
  return form([fields, field("Key", "routing_key"), field("Arguments (JSON)", "table")], {
    async Bind(values) {
      const { source, kind, destination, routing_key, table } = { ...known, ...values };
      await send("POST", between(vhost, source, kind, destination), {
        routing_key,
        arguments: parseObject(table, "Arguments"),
      });
    },
  });
}
