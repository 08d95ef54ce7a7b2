// Permissions and topic permissions in one vhost.

import { here } from "../base/address.js";
import { get, path, requireUnchanged, put, remove } from "../base/api.js";
import { h } from "../base/dom.js";
import { follow } from "../base/feeds.js";
import { visible } from "../base/text.js";
import { button, card, dangerButton, inVhost, live, named, note, strong } from "../parts/basics.js";
import { confirm, dialogForm, openDialog } from "../parts/dialog.js";
import { field, nameField, row } from "../parts/fields.js";
import { done } from "../parts/form.js";
import { actionColumn, longTable } from "../parts/table.js";
import { reach } from "./effects.js";

const ACTIONS = { configure: "Configure", write: "Write", read: "Read" };
const UNANCHORED =
  "Each is a regular expression, and is not anchored: orders also matches old-orders-2. " +
  "Write ^orders$ for that name alone.";

const userField = (values) =>
  live("users", { query: { columns: "name" }, isHeld: true }, (rows) =>
    field("User", values, "user", {
      required: true,
      options: [["", "choose one"], ...rows.map(({ name }) => [name, visible(name)])],
    }),
  );

function patternField(values, action) {
  const pattern = values[action] ?? "";
  const feed = follow(path`page/permitted/${here.vhost}`, {
    query: { pattern },
    slot: action,
    seconds: 10,
  });
  return field(ACTIONS[action], values, action, {
    isWide: true,
    hint: pattern ? feed.data && reach(feed.data) : "It is empty, and allows nothing.",
    caution: feed.failure?.message,
  });
}

const GENERAL = {
  noun: "permissions",
  list: () => path`vhosts/${here.vhost}/permissions`,
  actions: ["configure", "write", "read"],
  key: (row) => row.user,
  fields: (values) => [note(UNANCHORED), GENERAL.actions.map((each) => patternField(values, each))],
  target: (row) => path`permissions/${here.vhost}/${row.user}`,
  loss: "Its connections here will close, which deletes their exclusive queues.",
};

const BY_TOPIC = {
  noun: "topic permissions",
  list: () => path`vhosts/${here.vhost}/topic-permissions`,
  actions: ["write", "read"],
  key: (row) => JSON.stringify([row.user, row.exchange]),
  fields: (values, isNew) => [
    isNew && nameField("Exchange", values, "exchange", { kind: "exchange", required: true }),
    note(`These are for routing keys. ${UNANCHORED}`),
    row(BY_TOPIC.actions.map((each) => field(ACTIONS[each], values, each))),
  ],
  target: (row) => path`topic-permissions/${here.vhost}/${row.user}`,
  removal: (row) => path`/${row.exchange}`,
  loss: "It may then use any routing key on that exchange.",
};

function editor(kind, old) {
  return dialogForm(`Save ${kind.noun}`, {
    initial: () => ({ ...Object.fromEntries(kind.actions.map((each) => [each, ""])), ...old }),
    fields: (values) => [!old && row(userField(values)), kind.fields(values, !old)],
    async submit(values) {
      const current = (await get(kind.list())).find((row) => kind.key(row) === kind.key(values));
      requireUnchanged(current, old, `${kind.noun} for that user`);
      await put(kind.target(values), values);
      return done([`Saved the ${kind.noun} of `, strong(values.user), inVhost(), "."]);
    },
  });
}

function revoke(kind, row) {
  confirm(`Remove these ${kind.noun}?`, "Remove", {
    question: () => [
      h(
        "p",
        strong(row.user),
        ` loses its ${kind.noun}`,
        row.exchange && [" for ", strong(row.exchange)],
        inVhost(),
        ".",
      ),
      h("p", kind.loss),
    ],
    async act() {
      await remove(kind.target(row) + (kind.removal?.(row) ?? ""));
      return done([`Removed the ${kind.noun} of `, strong(row.user), "."]);
    },
  });
}

function section(title, kind) {
  const edit = (old) =>
    openDialog([title, old && [" of ", named(old.user)], inVhost()], () => editor(kind, old));
  const layout = [
    { title: "User", show: (row) => named(row.user) },
    kind === BY_TOPIC && { title: "Exchange", show: (row) => named(row.exchange) },
    ...kind.actions.map((action) => ({
      title: ACTIONS[action],
      show: (row) => h("code", visible(row[action])),
    })),
    actionColumn((row) => [
      button("Edit", () => edit(row)),
      dangerButton("Remove", () => revoke(kind, row)),
    ]),
  ];
  return card(
    null,
    h(
      "header",
      h("h2", title, inVhost()),
      button(`Grant ${kind.noun}`, () => edit()),
    ),
    live(kind.list(), {}, (rows) => longTable(title, rows, layout, { key: kind.key })),
  );
}

export const permissions = () => [
  section("Permissions", GENERAL),
  section("Topic permissions", BY_TOPIC),
];
