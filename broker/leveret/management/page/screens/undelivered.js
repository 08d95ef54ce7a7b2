// Messages that the broker dropped, and those that no queue took.

import { here } from "../base/address.js";
import { get, path, post } from "../base/api.js";
import { h } from "../base/dom.js";
import { counted } from "../base/text.js";
import { button, card, heading, inVhost, live, note, tabs } from "../parts/basics.js";
import { chooser } from "../parts/chooser.js";
import { dialogForm, openDialog } from "../parts/dialog.js";
import { nameField, row } from "../parts/fields.js";
import { done } from "../parts/form.js";
import { skips } from "../parts/jobs.js";
import { countField, forecast } from "./backlog.js";
import { whyButton } from "./explain.js";

const listOf = (target) => (query, options) => get(target, { ...options, query });

function putBackForm(choice) {
  const target = path`dropped/${here.vhost}/put-back`;
  const parameters = ({ count, destination }) => ({
    count: count || undefined,
    destination: destination || undefined,
    ...choice.parameters,
  });
  return dialogForm("Put back", {
    startsOnCancel: true,
    fields: (values) => [
      h("p", "Of those dropped", inVhost(), `, this takes ${choice.words}.`),
      row(
        nameField("Into the queue", values, "destination", {
          kind: "queue",
          placeholder: "the one that each died in",
        }),
        !choice.isTicked && countField(values),
      ),
      live(target, { body: { ...parameters(values), dry_run: true } }, (report) =>
        forecast(report.put_back, "put back", report),
      ),
    ],
    async submit(values) {
      const report = await post(target, parameters(values));
      choice.untick();
      return [done(`${counted(report.put_back)} put back.`), skips(report)];
    },
  });
}

function dropped(standing) {
  const putBack = (choice) =>
    button(`Put back ${choice.label}`, () =>
      openDialog("Put messages back", () => putBackForm(choice)),
    );
  return card(
    null,
    note("These died with nowhere to go. The latest are kept in memory, and come first."),
    chooser({
      slot: "dropped",
      list: listOf(path`dropped/${here.vhost}`),
      criteria: ["queue", "id", "text", "routing_key", "reason"],
      buttons: standing.may_write_to_queues ? putBack : null,
      actions: whyButton,
      empty: "No dropped messages are kept.",
    }),
  );
}

const unroutable = () =>
  card(
    null,
    note("No queue took these. The latest 100 are kept in memory, with 4 KiB of each body."),
    chooser({
      slot: "unroutable",
      list: listOf(path`unroutable/${here.vhost}`),
      criteria: ["id", "text", "routing_key"],
      actions: whyButton,
      empty: "No unroutable messages are kept.",
    }),
  );

export const undelivered = ({ standing }) => [
  heading("Undelivered messages"),
  tabs({ Dropped: () => dropped(standing), Unroutable: unroutable }),
];
