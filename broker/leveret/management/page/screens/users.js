import { here } from "../base/address.js";
import { path, remove, save } from "../base/api.js";
import { h } from "../base/dom.js";
import { credentials, login } from "../base/login.js";
import { counted, visible } from "../base/text.js";
import {
  button,
  card,
  dangerButton,
  heading,
  live,
  named,
  note,
  strong,
  tabs,
  tags,
  warning,
} from "../parts/basics.js";
import { confirm, dialogForm, openDialog } from "../parts/dialog.js";
import { checkbox, field, group, row } from "../parts/fields.js";
import { done } from "../parts/form.js";
import { actionColumn, pagedTable } from "../parts/table.js";
import { permissions } from "./permissions.js";

const TAGS = ["administrator", "monitoring", "policymaker", "management", "impersonator"];

// Otherwise an account of the same name is somebody else's.
const hasAccount = (me) => me.has_internal_password || me.has_internal_rights;

async function saveOwn(target, body, seen) {
  login.isChanging = true;
  try {
    await save(target, body, seen);
    if (body.password) login.begin(credentials(seen.name, body.password));
  } finally {
    login.isChanging = false;
  }
}

function editor(me, user) {
  const had = user?.tags ?? [];
  const offered = [...new Set([...TAGS, ...had])];
  const isOwn = user?.name === me.name && me.has_internal_password;
  const isOwnRank = user?.name === me.name && hasAccount(me) && had.includes("administrator");
  const secret = { type: "password", autocomplete: "new-password" };
  return dialogForm("Save user", {
    initial: () => ({
      name: user?.name,
      seen: user,
      tags: Object.fromEntries(had.map((tag) => [tag, true])),
    }),
    fields: (values) => [
      row(
        !user && field("Name", values, "name", { required: true }),
        field("Password", values, "password", {
          ...secret,
          required: !user,
          placeholder: user && "unchanged",
        }),
        field("Password again", values, "again", secret),
      ),
      group("Tags", row(offered.map((tag) => checkbox(tag, values.tags, tag)))),
      isOwnRank && !values.tags.administrator && warning("You will no longer be an administrator."),
    ],
    async submit({ name, password = "", again = "", tags, seen }) {
      if (password !== again) throw new Error("The two passwords differ.");
      const chosen = offered.filter((tag) => tags[tag]);
      // A password that is null stays as it is.
      const body = { password: password || null, tags: chosen };
      await (isOwn ? saveOwn : save)(path`users/${name}`, body, seen);
      return done(["Saved ", strong(name), ".", !user && " It has no permissions yet."]);
    },
  });
}

function edit(me, name) {
  openDialog(["Edit the user ", named(name)], () =>
    live(path`users/${name}`, { isHeld: true }, (user) => editor(me, user)),
  );
}

function removeUser(me, name) {
  const count = (target, words) => live(target, {}, (rows) => h("li", words(rows)));
  const where = (rows) => rows.map((row) => visible(row.vhost)).join(", ") || "no virtual host";
  confirm("Remove this user?", "Remove", {
    question: () => [
      h("p", "The user ", strong(name), " is removed from every virtual host."),
      h(
        "ul",
        count(path`users/${name}/permissions`, (rows) => `It has permissions in ${where(rows)}.`),
        count(
          path`connections/username/${name}`,
          (rows) => `${counted(rows.length, "connection")} will close, with any exclusive queues.`,
        ),
      ),
      name === me.name && hasAccount(me) && warning("This is you, so your login will end."),
    ],
    async act() {
      await remove(path`users/${name}`);
      return done(["Removed ", strong(name), "."]);
    },
  });
}

function accounts(me) {
  const layout = [
    { title: "Name", sort: "name", show: (row) => named(row.name) },
    { title: "Tags", show: (row) => tags(row.tags, !row.password_hash && "no password") },
    actionColumn((row) => [
      button("Edit", () => edit(me, row.name)),
      dangerButton("Remove", () => removeUser(me, row.name)),
    ]),
  ];
  const add = button("Add a user", () => openDialog("Add a user", () => editor(me)));
  return card(null, pagedTable("users", layout, { filter: "Filter by name", add }));
}

export const users = ({ me }) => [
  heading("Users"),
  !hasAccount(me) &&
    note("These are the broker's own users. Your login and your rights come from elsewhere."),
  tabs({ Accounts: () => accounts(me), Permissions: here.vhost !== undefined && permissions }),
];
