// Policies and operator policies.

import { address, here } from "../base/address.js";
import { path, remove, save } from "../base/api.js";
import { h } from "../base/dom.js";
import { visible } from "../base/text.js";
import {
  button,
  card,
  dangerButton,
  heading,
  inVhost,
  link,
  live,
  named,
  note,
  strong,
  tabs,
} from "../parts/basics.js";
import { dialogForm, openDialog } from "../parts/dialog.js";
import { field, row } from "../parts/fields.js";
import { done } from "../parts/form.js";
import { settingsFields, settingsFrom, settingsTable } from "../parts/settings.js";
import { actionColumn, countColumn, pagedTable } from "../parts/table.js";
import { pairs } from "../parts/values.js";
import { effectsOf } from "./effects.js";

const USER = { route: "policies", article: "a", noun: "policy", keys: "policy_keys" };
const OPERATOR = {
  route: "operator-policies",
  article: "an",
  noun: "operator policy",
  keys: "operator_policy_keys",
};

export const policyLink = (name, isOperator) =>
  link(named(name), address("policies", undefined, { name, tab: isOperator ? "operator" : null }));

const targetOf = (kind, name) => kind.route + path`/${here.vhost}/${name}`;

function editor(kind, words, policy) {
  const known = words[kind.keys];
  const doubt = (name) =>
    !known.includes(name) && `The broker has no such setting for ${kind.article} ${kind.noun}.`;
  function bodyOf(values) {
    const { name, pattern, priority } = values;
    const definition = settingsTable(values, known);
    if (!name || pattern === undefined || !Object.keys(definition).length)
      throw new Error("It needs a name, a pattern and at least one setting.");
    return { name, pattern, priority, definition, "apply-to": values["apply-to"] };
  }
  let effects;
  function preview(values) {
    try {
      effects = effectsOf({ ...bodyOf(values), operator: kind === OPERATOR });
    } catch (error) {
      effects = { shown: note(error.message), isReady: false };
    }
    return effects.shown;
  }
  return dialogForm(`Save ${kind.noun}`, {
    initial: () => ({
      "apply-to": "queues",
      ...policy,
      seen: policy,
      priority: String(policy?.priority ?? 0),
      ...settingsFrom(policy?.definition ?? {}, known),
    }),
    fields: (values) => [
      row(
        !policy && field("Name", values, "name"),
        field("Pattern", values, "pattern", {
          hint: "A regular expression. Without ^ and $ it matches part of a name.",
        }),
        field("Applies to", values, "apply-to", { options: words.policy_targets }),
        field("Priority", values, "priority", { type: "number", required: true }),
      ),
      settingsFields(values, known, "setting", doubt),
      preview(values),
    ],
    isWaiting: () => !effects.isReady,
    async submit(values) {
      const reply = await save(targetOf(kind, values.name), bodyOf(values), values.seen);
      return done([`Saved the ${kind.noun} `, strong(values.name), inVhost(), "."], reply);
    },
  });
}

function edit(kind, name) {
  const title = name ? [`Edit the ${kind.noun} `, named(name)] : `Add ${kind.article} ${kind.noun}`;
  openDialog([title, inVhost()], () =>
    live("page/vocabulary", { isHeld: true }, (words) =>
      name
        ? live(targetOf(kind, name), { isHeld: true }, (policy) => editor(kind, words, policy))
        : editor(kind, words),
    ),
  );
}

function removePolicy(kind, { name, definition }) {
  openDialog(`Remove this ${kind.noun}?`, () => {
    const effects = effectsOf({ name, operator: kind === OPERATOR });
    return dialogForm("Remove", {
      isDangerous: true,
      isWaiting: () => !effects.isReady,
      fields: () => [
        h("p", strong(name), inVhost(), " will no longer set ", pairs(definition)),
        effects.shown,
      ],
      async submit() {
        await remove(targetOf(kind, name));
        return done(`Removed ${visible(name)}.`);
      },
    });
  });
}

function policyTable(kind, mayChange) {
  const layout = [
    { title: "Name", sort: "name", show: (row) => named(row.name) },
    { title: "Pattern", show: (row) => h("code", visible(row.pattern)) },
    { title: "Applies to", show: (row) => row["apply-to"] },
    countColumn("Priority", "priority"),
    { title: "Settings", isProse: true, show: (row) => pairs(row.definition) },
    mayChange &&
      actionColumn((row) => [
        button("Edit", () => edit(kind, row.name)),
        dangerButton("Remove", () => removePolicy(kind, row)),
      ]),
  ];
  return card(
    null,
    pagedTable(kind.route + path`/${here.vhost}`, layout, {
      filter: "Filter by name",
      add: mayChange && button(`Add ${kind.article} ${kind.noun}`, () => edit(kind)),
    }),
  );
}

export function policies({ me }) {
  const mayOperate = me.levels.includes("administrator") && !me.operator_policies_locked;
  return [
    heading("Policies"),
    tabs({
      User: () => policyTable(USER, me.levels.includes("policymaker")),
      Operator: () => policyTable(OPERATOR, mayOperate),
    }),
  ];
}
