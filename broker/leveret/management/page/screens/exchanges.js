import { address, here, replace } from "../base/address.js";
import { exchangePart, path, remove, save } from "../base/api.js";
import { h } from "../base/dom.js";
import { counted, visible } from "../base/text.js";
import {
  button,
  card,
  columns,
  dangerButton,
  exchangeLink,
  facts,
  heading,
  inVhost,
  live,
  named,
  noSuch,
  strong,
  tabs,
  tags,
  warning,
} from "../parts/basics.js";
import { rateChart } from "../parts/chart.js";
import { chooser } from "../parts/chooser.js";
import { confirm, dialogForm, openDialog } from "../parts/dialog.js";
import { checkbox, field, row } from "../parts/fields.js";
import { done } from "../parts/form.js";
import { peek } from "../parts/jobs.js";
import { settingsFields, settingsTable } from "../parts/settings.js";
import { pagedTable, rateColumn } from "../parts/table.js";
import { pairs } from "../parts/values.js";
import { bindingsFrom, bindingsTo } from "./bindings.js";
import { explainRoute } from "./explain.js";
import { policyLink } from "./policies.js";
import { publishToExchange } from "./publish.js";
import { newNameField } from "./queues.js";
import { topologyLink } from "./topology/screen.js";

const DELAYED = "x-delayed-message";
const ARGUMENTS = ["alternate-exchange"];

const features = (exchange) =>
  tags(
    exchange.type,
    !exchange.durable && "transient",
    exchange.internal && "internal",
    exchange.auto_delete && "auto-delete",
  );

function addForm(standing, { exchange_types: types }) {
  const doubt = (name) =>
    !/^hash-(header|property)$/.test(name) && `The broker may not know ${visible(name)}.`;
  return dialogForm("Add exchange", {
    initial: () => ({ type: "direct", routing: "direct", durable: true, named: {}, other: [] }),
    fields: (values) => [
      row(
        newNameField(values, standing),
        field("Type", values, "type", { options: types }),
        values.type === DELAYED &&
          field("Routes as", values, "routing", { options: types.filter((t) => t !== DELAYED) }),
      ),
      row(
        checkbox("Durable", values, "durable"),
        checkbox("Delete when its last binding goes", values, "auto_delete"),
        checkbox("Internal", values, "internal"),
      ),
      settingsFields(values, ARGUMENTS, "argument", doubt),
    ],
    async submit({ name, routing, named, other, ...body }) {
      body.arguments = settingsTable({ named, other }, ARGUMENTS);
      if (body.type === DELAYED) body.arguments["x-delayed-type"] = routing;
      const target = path`exchanges/${here.vhost}/${name}`;
      const reply = await save(target, body);
      return done(["Added the exchange ", exchangeLink(name), inVhost(), "."], reply);
    },
  });
}

export function exchangeList({ standing }) {
  const add = () =>
    openDialog(["Add an exchange", inVhost()], () =>
      live("page/vocabulary", { isHeld: true }, (words) => addForm(standing, words)),
    );
  const layout = [
    { title: "Name", sort: "name", show: (row) => exchangeLink(row.name) },
    rateColumn("In", "message_stats.publish_in_details"),
    rateColumn("Out", "message_stats.publish_out_details"),
    { title: "Type", sort: "type", show: features },
    { title: "Policy", show: (row) => tags(row.policy) },
  ];
  return [
    heading("Exchanges", standing.patterns.configure && button("Add an exchange", add)),
    card(null, pagedTable(path`exchanges/${here.vhost}`, layout, { filter: "Filter by name" })),
  ];
}

function deleteExchange({ vhost, name }) {
  confirm("Delete this exchange?", "Delete", {
    about: path`page/exchanges/${vhost}/${name}`,
    question: ({ bindings_from, bindings_to, messages_delayed }) => [
      h("p", "The exchange ", strong(name), inVhost(), " is deleted for good, with:"),
      h(
        "ul",
        h("li", `${counted(bindings_from, "binding")} from it, and ${bindings_to} to it`),
        messages_delayed !== undefined &&
          h("li", h("b", counted(messages_delayed, "delayed message"))),
      ),
      h("p", "Whoever publishes to it afterwards gets an error."),
    ],
    async act() {
      await remove(path`exchanges/${vhost}/${name}`);
      replace(address("exchanges", undefined, {}, vhost));
      return done(["Deleted the exchange ", strong(name), "."]);
    },
  });
}

const settings = (exchange) =>
  card(
    "Settings",
    facts({
      Type: features(exchange),
      Arguments: Object.keys(exchange.arguments).length ? pairs(exchange.arguments) : "none",
      Policy: exchange.policy ? policyLink(exchange.policy) : "none",
      Alternate: exchange.alternate !== null && [
        exchangeLink(exchange.alternate),
        !exchange.alternate_exists && warning("That exchange does not exist."),
      ],
      Delayed: "messages_delayed" in exchange && counted(exchange.messages_delayed),
      Neighbours: topologyLink("exchange", exchange.name),
    }),
  );

function delayed({ vhost, name, messages_delayed }) {
  const list = (query, options) => peek(path`exchanges/${vhost}/${name}/delayed`, query, options);
  const empty = "No messages are delayed.";
  return card(null, chooser({ slot: "delayed", list, empty, isEmpty: !messages_delayed }));
}

export function exchangeScreen({ standing }) {
  const absent = noSuch("exchange");
  return live(path`page/exchanges/${here.vhost}/${here.name}`, { absent }, (exchange) => {
    const { name, may } = exchange;
    const isBuiltIn = exchangePart(name).startsWith("amq.");
    const rates = { publish_in: "Published", publish_out: "Routed" };
    return [
      heading(
        name ? named(name) : "Default exchange",
        may.configure && !isBuiltIn && dangerButton("Delete", () => deleteExchange(exchange)),
      ),
      tabs({
        Summary: () => [
          columns(rateChart(exchange, rates), settings(exchange)),
          bindingsFrom(exchange, standing),
          name && bindingsTo("exchange", exchange, standing),
        ],
        Explain: () => explainRoute(name),
        Publish: may.write && !exchange.internal && (() => publishToExchange(name)),
        Delayed: may.read && exchange.type === DELAYED && (() => delayed(exchange)),
      }),
    ];
  });
}
