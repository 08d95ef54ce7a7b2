// How exchanges and queues lead to one another, and what the picture leaves out.

import { address, changed, go, here } from "../../base/address.js";
import { path } from "../../base/api.js";
import { h } from "../../base/dom.js";
import { remember } from "../../base/memory.js";
import { compact, counted, number, visible } from "../../base/text.js";
import {
  card,
  failure,
  heading,
  link,
  live,
  note,
  placeLink,
  toolbar,
} from "../../parts/basics.js";
import { control } from "../../parts/fields.js";
import { searchBox } from "../../parts/table.js";
import { lines as spelt } from "../../parts/values.js";
import { layOut } from "./layout.js";
import { picture } from "./picture.js";

const LONGEST = 36;
const STEPS = [
  ["", "1 step"],
  ["2", "2 steps"],
  ["1000", "all connected"],
];

const around = (kind, focus, steps) => address("topology", undefined, { kind, focus, steps });
export const topologyLink = (kind, name) => link("in the topology", around(kind, name));

function shorten(text) {
  const letters = [...text];
  if (letters.length <= LONGEST) return text;
  return `${letters.slice(0, LONGEST / 2).join("")}…${letters.slice(1 - LONGEST / 2).join("")}`;
}

const titleOf = (name) => (name ? visible(name) : "(default)");

function describeNode({ kind, name, type, messages, consumers, hidden }) {
  const figures = `${compact(messages)} held, ${compact(consumers)} consuming`;
  const detail = !type ? "does not exist" : kind === "queue" ? figures : type;
  const isFocus = kind === here.query.kind && name === (here.query.focus ?? "");
  return {
    id: JSON.stringify([kind, name]),
    kind,
    isFocus,
    title: shorten(titleOf(name)) + (hidden ? `  +${number(hidden)}` : ""),
    label: `${kind} ${titleOf(name)}${hidden ? `, with ${counted(hidden, "arrow")} hidden` : ""}`,
    detail,
    classes: ["box", kind, !type && "missing", isFocus && "focus"].filter(Boolean).join(" "),
    href: around(kind, name, here.query.steps),
  };
}

function wordsOn({ kind, key, count, bindings }) {
  if (kind !== "binding") return [kind, ...(key === null ? [] : [`as ${visible(key)}`])];
  const words = ({ key, arguments: table }) =>
    [key && visible(key), ...spelt(table)].filter(Boolean);
  const named = bindings.map(words).map((each) => each.join(", ") || (count > 1 ? '""' : ""));
  return [
    ...named.filter(Boolean),
    ...(count > named.length ? [`and ${number(count - named.length)} more`] : []),
  ];
}

// A long label takes several lines, but not many.
function wrapped(words) {
  const lines = words.flatMap((each) => (each.length > LONGEST ? each.split(/(?<=,) /) : each));
  return [...lines.slice(0, 6).map(shorten), ...(lines.length > 6 ? ["…"] : [])];
}

function graph(data) {
  const idOf = (place) => JSON.stringify(place);
  const ends = new Set(data.arrows.flatMap(({ source, target }) => [idOf(source), idOf(target)]));
  const all = data.nodes.map(describeNode);
  // The layout breaks a loop just before the node that it met first, so the sources and then the
  // busiest come first, and the arrow that runs backwards is a retry's way back.
  const count = (end, node) => data.arrows.filter((arrow) => idOf(arrow[end]) === node.id).length;
  const rank = (node) => (count("target", node) ? -count("source", node) : -1e6);
  const nodes = all.filter((node) => ends.has(node.id)).sort((a, b) => rank(a) - rank(b));
  const indexOf = (place) => nodes.findIndex((node) => node.id === idOf(place));
  const arrows = data.arrows.map((arrow) => ({
    kind: arrow.kind,
    from: indexOf(arrow.source),
    to: indexOf(arrow.target),
    lines: wrapped(wordsOn(arrow)),
    label: [`${titleOf(arrow.source[1])} → ${titleOf(arrow.target[1])}`, ...wordsOn(arrow)].join(
      "\n",
    ),
  }));
  return { nodes, arrows, loners: all.filter((node) => !ends.has(node.id)) };
}

function drawing(nodes, arrows, question) {
  const state = remember("drawing", () => ({ attempt: 0, last: null }));
  const { result, failure: failedAt } = layOut(nodes, arrows, state.attempt);
  if (Date.now() - failedAt > 5000) state.attempt++;
  if (failedAt) return failure("The picture could not be laid out. The page keeps trying.");
  // The last picture stays until the next is ready.
  if (result) state.last = [question, nodes, arrows, result];
  return state.last ? picture(...state.last) : note("Laying out…");
}

function hiddenNote({ queue, exchange, binding, unused }) {
  const parts = [
    queue && counted(queue, "queue"),
    exchange && counted(exchange, "exchange"),
    binding && counted(binding, "binding"),
    unused && counted(unused, "unused built-in exchange"),
  ].filter(Boolean);
  const advice =
    (queue || exchange || binding) &&
    " +N on a box counts its hidden arrows. Filter, or choose a box, to see them.";
  return note(
    parts.length > 0 && `Hidden: ${parts.join(", ")}.`,
    advice || "",
    " The default exchange reaches every queue by its name, which is not drawn.",
  );
}

function describe(data, feed) {
  const { nodes, arrows, loners } = graph(data);
  const chip = (node) =>
    h(
      "a",
      { key: node.id, href: node.href, class: node.classes, "aria-label": node.label },
      node.title,
    );
  return [
    !data.nodes.length && note("There is nothing to draw."),
    nodes.length > 0 && drawing(nodes, arrows, feed.answered),
    loners.length > 0 && [h("h3", "With no arrow here"), h("div.loners", loners.map(chip))],
    hiddenNote(data.hidden),
  ];
}

export function topology() {
  const { kind, focus = "", name, steps } = here.query;
  const focused = kind && [
    h("span", `Around the ${kind} `, placeLink(kind, focus)),
    control({ steps }, "steps", {
      "aria-label": "How far",
      options: STEPS,
      onchange: (value) => go(changed({ steps: value })),
    }),
    link("Show all", address("topology")),
  ];
  const options = { query: { kind, focus, name, steps }, seconds: 5 };
  return [
    heading("Topology"),
    card(
      null,
      toolbar(searchBox(kind ? "Filter its neighbours" : "Filter by name", "name"), focused),
      live(path`page/topology/${here.vhost}`, options, describe),
    ),
  ];
}
