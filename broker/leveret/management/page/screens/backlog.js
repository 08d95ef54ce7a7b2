// A queue's messages, and replaying, moving or deleting some of them.

import { here } from "../base/address.js";
import { path } from "../base/api.js";
import { h } from "../base/dom.js";
import { follow } from "../base/feeds.js";
import { counted, duration, number } from "../base/text.js";
import { button, card, dangerButton, inVhost, live, strong, warning } from "../parts/basics.js";
import { chooser, searchField } from "../parts/chooser.js";
import { dialogForm, openDialog } from "../parts/dialog.js";
import { field, nameField, row } from "../parts/fields.js";
import { peek, perform, rehearse, skips } from "../parts/jobs.js";

const ACTIONS = {
  replay: {
    label: "Replay",
    past: "replayed",
    fate: "goes to the queue that its x-death header says it died in",
  },
  move: { label: "Move", past: "moved", fate: "goes to the end of another queue" },
  delete: { label: "Delete", past: "deleted", fate: "is deleted for good" },
};
const STATES = {
  ready: "messages_ready",
  unacked: "messages_unacknowledged",
  waiting: "messages_dlx",
};

export const countField = (values) =>
  field("At most", values, "count", { type: "number", min: 1, placeholder: "all" });

function arrival([name, count]) {
  const ttl = follow(path`page/queues/${here.vhost}/${name}`, { seconds: 10 }).data?.message_ttl;
  return h(
    "li",
    { key: name },
    `${number(count)} into `,
    strong(name),
    ttl != null && warning(`There they expire after ${duration(ttl)}, unless they are consumed.`),
  );
}

export const forecast = (count, past, report) => [
  h("p", "As things stand, ", h("b", counted(count)), ` would be ${past}.`),
  h("ul", Object.entries(report.into ?? {}).map(arrival)),
  skips(report, "It would skip"),
];

function removalForm(name, action, choice, queue) {
  const { label, past, fate } = ACTIONS[action];
  const target = `${path`queues/${here.vhost}/${name}`}/${action}`;
  const handled = (report) => report.moved ?? report.deleted;
  const parameters = ({ count, destination }) => ({
    // Deleting everything must be asked for by number, which also spares what comes later.
    count: count || (choice.isAll && action === "delete" ? queue.messages_ready : undefined),
    destination,
    ...choice.parameters,
  });
  function rehearsal(values) {
    if (choice.isAll && action === "delete")
      return forecast(Math.min(values.count || Infinity, queue.messages_ready), past, {});
    const load = (options) => rehearse(target, parameters(values), options);
    return live(target, { slot: values, load, isHeld: true }, (report) =>
      forecast(handled(report), past, report),
    );
  }
  const tell = (report) =>
    `${counted(handled(report))} ${past}. ` +
    `${number(report.left)} ready and ${number(report.unacked)} unacked are left.`;
  return dialogForm(label, {
    isDangerous: action === "delete",
    startsOnCancel: action === "replay",
    fields: (values) => [
      h("p", "Of the ready messages of ", strong(name), inVhost(), `, this takes ${choice.words}.`),
      h("p", `Each ${fate}. Unacked ones stay (${number(queue.messages_unacknowledged)} now).`),
      row(
        action === "move" &&
          nameField("To the queue", values, "destination", { kind: "queue", required: true }),
        !choice.isTicked && countField(values),
      ),
      (action !== "move" || values.destination) && rehearsal(values),
    ],
    async submit(values, work) {
      const result = await perform(target, parameters(values), work, tell);
      choice.untick();
      return result;
    },
  });
}

function removalButtons({ name, vhost }, standing, choice) {
  const about = path`page/queues/${vhost}/${name}`;
  const offer = (action, make) =>
    make(`${ACTIONS[action].label} ${choice.label}`, () =>
      openDialog(`${ACTIONS[action].label} messages`, () =>
        live(about, {}, (queue) => removalForm(name, action, choice, queue)),
      ),
    );
  return [
    standing.may_write_to_queues && [offer("replay", button), offer("move", button)],
    offer("delete", dangerButton),
  ];
}

export function backlog(queue, standing) {
  const states = Object.keys(STATES).filter((each) => STATES[each] in queue);
  const state = states.find((each) => each === here.query.state) ?? "ready";
  const canRemove = state === "ready" && queue.type !== "stream" && !queue.exclusive;
  const target = path`queues/${queue.vhost}/${queue.name}/peek`;
  const option = (each) => [each === "ready" ? "" : each, each];
  return card(
    null,
    chooser({
      slot: state,
      list: (query, options) => peek(target, { ...query, state }, options),
      lead:
        queue.type !== "stream" && searchField("State", "state", { options: states.map(option) }),
      buttons: canRemove ? (choice) => removalButtons(queue, standing, choice) : null,
      empty: `There are no ${state} messages.`,
      isEmpty: queue[STATES[state]] === 0,
    }),
  );
}
