// The bindings to a queue or exchange, and from an exchange.

import { here } from "../base/address.js";
import { exchangePart, path, post, remove } from "../base/api.js";
import { h } from "../base/dom.js";
import {
  button,
  card,
  dangerButton,
  exchangeLink,
  facts,
  inVhost,
  named,
  placeLink,
  strong,
} from "../parts/basics.js";
import { confirm, dialogForm, openDialog } from "../parts/dialog.js";
import { field, nameField, row } from "../parts/fields.js";
import { done } from "../parts/form.js";
import { fromRows, pairsEditor } from "../parts/pairs.js";
import { actionColumn, pagedTable } from "../parts/table.js";
import { pairs } from "../parts/values.js";

const between = ({ source, destination_type, destination }) =>
  path`bindings/${here.vhost}/e/${source}/${destination_type[0]}/${destination}`;

const described = (binding) =>
  facts({
    From: ["the exchange ", strong(binding.source)],
    To: [`the ${binding.destination_type} `, strong(binding.destination)],
    Key: strong(binding.routing_key),
    Arguments: Object.keys(binding.arguments).length > 0 && pairs(binding.arguments),
  });

function unbind(binding) {
  confirm("Remove this binding?", "Unbind", {
    question: () => [
      h("p", "Messages", inVhost(), " will no longer take this way:"),
      described(binding),
      h("p", "An auto-delete exchange goes with its last binding."),
    ],
    async act() {
      await remove(between(binding) + path`/${binding.properties_key}`);
      return done("Removed the binding.");
    },
  });
}

// `known` is the end whose screen this is, and `otherEnd` describes the fields for the other.
function bindButton(label, known, otherEnd) {
  const describe = () =>
    dialogForm("Bind", {
      initial: () => ({ destination_type: "queue", rows: [], ...known }),
      fields: (values) => [
        row(otherEnd(values), field("Key", values, "routing_key")),
        pairsEditor("Arguments", "argument", values.rows),
      ],
      async submit({ rows, routing_key = "", ...ends }) {
        await post(between(ends), { routing_key, arguments: fromRows(rows) });
        return done(["Bound ", strong(ends.destination), " to ", strong(ends.source), "."]);
      },
    });
  const title = [label, " ", named(known.source ?? known.destination), inVhost()];
  return button("Add a binding", () => openDialog(title, describe), {
    "aria-label": `${label} this`,
  });
}

function bindingCard(title, target, prefix, otherEnd, add) {
  const layout = [
    otherEnd,
    { title: "Key", sort: "routing_key", show: (row) => named(row.routing_key) },
    { title: "Arguments", isProse: true, show: (row) => pairs(row.arguments) },
    actionColumn((row) => row.may_unbind && dangerButton("Unbind", () => unbind(row))),
  ];
  const key = (row) => [row.source, row.destination_type, row.destination, row.properties_key];
  return card(
    null,
    h("header", h("h2", title), add),
    pagedTable(target, layout, { prefix, key, filter: `Filter ${title.toLowerCase()}` }),
  );
}

export function bindingsTo(kind, { vhost, name, may, exclusive }, standing) {
  const source = (values) =>
    nameField("From the exchange", values, "source", { kind: "exchange", required: true });
  const known = { destination_type: kind, destination: name };
  return bindingCard(
    "Bindings that feed it",
    kind === "queue"
      ? path`queues/${vhost}/${name}/bindings`
      : path`exchanges/${vhost}/${name}/bindings/destination`,
    "to-",
    { title: "From", sort: "source", show: (row) => exchangeLink(row.source) },
    may.write &&
      !exclusive &&
      standing.patterns.read &&
      bindButton("Add a binding to", known, source),
  );
}

export function bindingsFrom({ vhost, name, may }, standing) {
  const destination = (values) => [
    field("To the", values, "destination_type", { options: ["queue", "exchange"] }),
    nameField("Name", values, "destination", { kind: values.destination_type, required: true }),
  ];
  const show = (row) => [
    placeLink(row.destination_type, row.destination),
    row.destination_type === "exchange" && h("span.note", " (exchange)"),
  ];
  return bindingCard(
    "Bindings from it",
    path`exchanges/${vhost}/${exchangePart(name)}/bindings/source`,
    "from-",
    { title: "To", sort: "destination", show },
    name &&
      may.read &&
      standing.patterns.write &&
      bindButton("Add a binding from", { source: name }, destination),
  );
}
