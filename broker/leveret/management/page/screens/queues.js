// The list of queues, and the form that adds one.

import { here } from "../base/address.js";
import { path, save } from "../base/api.js";
import { visible } from "../base/text.js";
import { button, card, heading, inVhost, live, queueLink, tags } from "../parts/basics.js";
import { dialogForm, openDialog } from "../parts/dialog.js";
import { checkbox, field, row } from "../parts/fields.js";
import { done } from "../parts/form.js";
import { settingsFields, settingsTable } from "../parts/settings.js";
import { countColumn, pagedTable, rateColumn } from "../parts/table.js";

export const features = (queue) =>
  tags(
    queue.type,
    !queue.durable && "transient",
    queue.exclusive && "exclusive",
    queue.auto_delete && "auto-delete",
  );

export const newNameField = (values, { patterns }) =>
  field("Name", values, "name", {
    required: true,
    hint: patterns.configure !== ".*" && `It must match ${patterns.configure}`,
    caution: /^\s|\s$/.test(values.name ?? "") && "It begins or ends with a space.",
  });

function addForm(standing, { queue_arguments, idle_arguments }) {
  const known = (type) =>
    Object.keys(queue_arguments).filter((name) => queue_arguments[name].includes(type));
  const doubt = (type) => (name) => {
    if (Object.hasOwn(idle_arguments, name)) return `It is ignored, ${idle_arguments[name]}.`;
    if (known(type).includes(name)) return null;
    if (Object.hasOwn(queue_arguments, name)) return `A ${type} queue does not take it.`;
    const hint = known(type).includes(`x-${name}`) ? ` Did you mean x-${name}?` : "";
    return `The broker does not know ${visible(name)}, so it would have no effect.${hint}`;
  };
  return dialogForm("Add queue", {
    initial: () => ({ type: standing.default_queue_type, durable: true, named: {}, other: [] }),
    fields: (values) => [
      row(
        newNameField(values, standing),
        field("Type", values, "type", { options: ["classic", "quorum", "stream"] }),
      ),
      values.type === "classic" &&
        row(
          checkbox("Durable", values, "durable"),
          checkbox("Delete when its last consumer leaves", values, "auto_delete"),
        ),
      settingsFields(values, known(values.type), "argument", doubt(values.type)),
    ],
    async submit({ name, type, durable, auto_delete, ...settings }) {
      const body = {
        ...(type === "classic" ? { durable, auto_delete } : { durable: true }),
        arguments: { ...settingsTable(settings, known(type)), "x-queue-type": type },
      };
      const reply = await save(path`queues/${here.vhost}/${name}`, body);
      return done(["Added the queue ", queueLink(name), inVhost(), "."], reply);
    },
  });
}

export function queueList({ standing }) {
  const add = () =>
    openDialog(["Add a queue", inVhost()], () =>
      live("page/vocabulary", { isHeld: true }, (words) => addForm(standing, words)),
    );
  const layout = [
    { title: "Name", sort: "name", show: (row) => queueLink(row.name) },
    countColumn("Ready", "messages_ready"),
    countColumn("Unacked", "messages_unacknowledged"),
    countColumn("Consumers", "consumers"),
    rateColumn("In", "message_stats.publish_details"),
    rateColumn("Out", "message_stats.deliver_get_details"),
    { title: "Type", sort: "type", show: features },
    { title: "Policy", show: (row) => tags(row.policy, row.operator_policy) },
  ];
  const options = { filter: "Filter by name", empty: "There are no queues." };
  return [
    heading("Queues", standing.patterns.configure && button("Add a queue", add)),
    card(null, pagedTable(path`queues/${here.vhost}`, layout, options)),
  ];
}
