import { address, changed, go, here } from "../base/address.js";
import { path } from "../base/api.js";
import { counted, number, visible } from "../base/text.js";
import { card, figures, heading, link, live, moment, named, tabs, tags } from "../parts/basics.js";
import { control } from "../parts/fields.js";
import { countColumn, pagedTable, table } from "../parts/table.js";

// By the API's name: ours, the names of its two totals, and what its length counts.
const TYPES = {
  string: { name: "string", keys: "strings", length: "string_bytes", unit: ["byte"] },
  hash: { name: "hash", keys: "hashes", length: "hash_fields", unit: ["field"] },
  list: { name: "list", keys: "lists", length: "list_items", unit: ["item"] },
  set: { name: "set", keys: "sets", length: "set_members", unit: ["member"] },
  zset: { name: "sorted set", keys: "sorted_sets", length: "sorted_set_members", unit: ["member"] },
  stream: { name: "stream", keys: "streams", length: "stream_entries", unit: ["entry", "entries"] },
};

const group = ({ name, consumers, pending }) =>
  `${visible(name)}: ${counted(consumers, "consumer")}, ${number(pending)} pending`;

const KEYS = [
  { title: "Key", sort: "name", show: (row) => named(row.name) },
  {
    ...countColumn("Length", "length"),
    show: (row) => counted(row.length, ...TYPES[row.type].unit),
  },
  {
    title: "Type",
    show: (row) => tags(TYPES[row.type].name, row.database > 0 && `database ${row.database}`),
  },
  { title: "Groups", isProse: true, show: (row) => tags(row.groups.map(group)) },
  {
    title: "Expires",
    show: (row) => row.expires_at && row.expires_at < 8e15 && moment(+row.expires_at),
  },
];
const SUBSCRIPTIONS = [
  { title: "Name", sort: "name", show: (row) => named(row.name) },
  { title: "Type", show: (row) => tags(row.type) },
  countColumn("Subscribers", "subscribers"),
];

function keys(target) {
  const type = Object.hasOwn(TYPES, here.query.type) ? here.query.type : undefined;
  const choice = control({ type }, "type", {
    "aria-label": "Type",
    options: [["", "All types"], ...Object.entries(TYPES).map(([type, { name }]) => [type, name])],
    onchange: (type) => go(changed({ type, page: null })),
  });
  return pagedTable(`${target}/keys`, KEYS, {
    filter: "Filter by name",
    key: (row) => [row.database, row.name],
    only: { type },
    add: choice,
  });
}

function types(counts) {
  const rows = Object.entries(TYPES).map(([type, words]) => ({ type, ...words }));
  return table(rows, [
    { title: "Type", show: ({ type, name }) => link(name, address("redis", undefined, { type })) },
    { title: "Keys", isNumeric: true, show: (row) => number(counts[row.keys]) },
    { title: "Length", isNumeric: true, show: (row) => counted(counts[row.length], ...row.unit) },
  ]);
}

const subscriptions = (target) =>
  pagedTable(`${target}/channels`, SUBSCRIPTIONS, {
    filter: "Filter by name",
    key: (row) => [row.type, row.name],
  });

export function redis() {
  const target = path`redis/${here.vhost}`;
  return [
    heading("Redis"),
    live(target, {}, (counts) => [
      figures({
        keys: counts.keys,
        "expiring keys": counts.expiring_keys,
        "list items": counts.list_items,
        "stream entries": counts.stream_entries,
        groups: counts.groups,
        "pending entries": counts.pending_entries,
        subscriptions: counts.subscriptions,
      }),
      tabs({
        Keys: () => card(null, keys(target)),
        Types: () => card(null, types(counts)),
        Subscriptions: () => card(null, subscriptions(target)),
      }),
    ]),
  ];
}
