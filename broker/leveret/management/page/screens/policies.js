// Policies and operator policies.

import { address, here } from "../base/address.js";
import { amend, create, path, remove } from "../base/api.js";
import { h } from "../base/dom.js";
import { follow } from "../base/feeds.js";
import { counted, listed, visible } from "../base/text.js";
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
  warning,
} from "../parts/basics.js";
import { confirm, dialogForm, openDialog } from "../parts/dialog.js";
import { checkbox, field, row } from "../parts/fields.js";
import { done } from "../parts/form.js";
import { LOSING, settingsFields, settingsFrom, settingsTable } from "../parts/settings.js";
import { actionColumn, countColumn, pagedTable } from "../parts/table.js";
import { pairs } from "../parts/values.js";
import { FEDERATION_LOSS } from "./links.js";

const USER = { route: "policies", noun: "policy", keys: "policy_keys" };
const OPERATOR = {
  route: "operator-policies",
  noun: "operator policy",
  keys: "operator_policy_keys",
};

export const policyLink = (name, isOperator) =>
  link(named(name), address("policies", undefined, { name, tab: isOperator ? "operator" : null }));

const targetOf = (kind, name) => kind.route + path`/${here.vhost}/${name}`;
const coverage = () => path`page/covered/${here.vhost}`;

export function reach({ queues, exchanges }) {
  const some = (names, noun) =>
    counted(names.count, noun) + (names.count ? ` (${listed(names)})` : "");
  return `It matches ${some(queues, "queue")} and ${some(exchanges, "exchange")}.`;
}

function editor(kind, words, policy) {
  const known = words[kind.keys];
  const keysOf = ({ named, other }) =>
    [...known.filter((key) => named[key]), ...other.map((row) => row.name)].filter(Boolean);
  const asked = (values) => ({
    query: { pattern: values.pattern, "apply-to": values["apply-to"], keys: keysOf(values) },
  });
  // How many messages it could cost, as far as the broker has said.
  function atRisk(values) {
    const { data, isCurrent } = follow(coverage(), asked(values));
    if (!keysOf(values).some((key) => LOSING.test(key))) return 0;
    return isCurrent ? (data?.messages ?? 0) : undefined;
  }
  const doubt = (name) =>
    !known.includes(name) && `The broker has no such setting for a ${kind.noun}.`;
  let isReady = false;
  function effects(values) {
    const messages = atRisk(values);
    isReady = messages === 0 || (messages > 0 && values.accepted === JSON.stringify(asked(values)));
    const consent = {
      get given() {
        return isReady;
      },
      set given(isGiven) {
        values.accepted = isGiven && JSON.stringify(asked(values));
      },
    };
    return live(coverage(), asked(values), (covered) => [
      note(reach(covered), " Of several policies, only the one of highest priority applies."),
      covered.unable.count > 0 &&
        warning(
          `It cannot apply to ${listed(covered.unable)}, whose type lacks one of its settings.`,
        ),
      messages > 0 && [
        warning(
          "Those queues",
          inVhost(),
          ` hold ${counted(messages)}. Its limits apply at once, and may drop them.`,
        ),
        checkbox("Apply it all the same", consent, "given"),
      ],
    ]);
  }
  return dialogForm(`Save ${kind.noun}`, {
    initial: () => ({
      "apply-to": "queues",
      ...policy,
      priority: String(policy?.priority ?? 0),
      ...settingsFrom(policy?.definition ?? {}, known),
    }),
    fields: (values) => [
      row(
        !policy && field("Name", values, "name", { required: true }),
        field("Pattern", values, "pattern", {
          required: !policy,
          hint: "A regular expression. Without ^ and $ it matches part of a name.",
        }),
        field("Applies to", values, "apply-to", { options: words.policy_targets }),
        field("Priority", values, "priority", { type: "number", required: true }),
      ),
      settingsFields(values, known, "setting", doubt),
      values.pattern !== undefined && effects(values),
    ],
    isWaiting: (values) => values.pattern !== undefined && !isReady,
    async submit(values) {
      const { name, pattern, priority } = values;
      const definition = settingsTable(values, known);
      if (!Object.keys(definition).length) throw new Error("Give it at least one setting.");
      const body = { pattern, priority, definition, "apply-to": values["apply-to"] };
      const reply = await (policy ? amend : create)(targetOf(kind, name), body, "one of that name");
      return done([`Saved the ${kind.noun} `, strong(name), inVhost(), "."], reply);
    },
  });
}

function edit(kind, name) {
  const title = name
    ? [`Edit the ${kind.noun} `, named(name)]
    : `Add ${kind === USER ? "a" : "an"} ${kind.noun}`;
  openDialog([title, inVhost()], () =>
    live("page/vocabulary", { isHeld: true }, (words) =>
      name
        ? live(targetOf(kind, name), { isHeld: true }, (policy) => editor(kind, words, policy))
        : editor(kind, words),
    ),
  );
}

function removePolicy(kind, policy) {
  const query = { pattern: policy.pattern, "apply-to": policy["apply-to"] };
  confirm(`Remove this ${kind.noun}?`, "Remove", {
    question: () => [
      h("p", strong(policy.name), inVhost(), " will no longer set ", pairs(policy.definition)),
      live(coverage(), { query }, (covered) => note(reach(covered))),
      Object.keys(policy.definition).some((key) => key.startsWith("federation-")) &&
        warning(FEDERATION_LOSS),
      h("p", "One of lower priority may then apply to them instead."),
    ],
    async act() {
      await remove(targetOf(kind, policy.name));
      return done(`Removed ${visible(policy.name)}.`);
    },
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
      add: mayChange && button(`Add ${kind === USER ? "a" : "an"} ${kind.noun}`, () => edit(kind)),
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
