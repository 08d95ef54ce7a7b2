import { here } from "../base/address.js";
import { path } from "../base/api.js";
import { counted, number, visible } from "../base/text.js";
import { card, figures, heading, live, moment, named, tabs, tags } from "../parts/basics.js";
import { countColumn, pagedTable } from "../parts/table.js";

const group = ({ name, consumers, pending }) =>
  `${visible(name)}: ${counted(consumers, "consumer")}, ${number(pending)} pending`;

const KEYS = [
  { title: "Key", sort: "name", show: (row) => named(row.name) },
  countColumn("Length", "length"),
  { title: "Type", show: (row) => tags(row.type, row.database > 0 && `database ${row.database}`) },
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

export function redis() {
  const target = path`redis/${here.vhost}`;
  const inWords = ([name, count]) => [name.replace("_", " "), count];
  const list = (part, layout, key) => () =>
    card(null, pagedTable(`${target}/${part}`, layout, { filter: "Filter by name", key }));
  return [
    heading("Redis"),
    live(target, {}, (counts) => [
      figures(Object.fromEntries(Object.entries(counts).map(inWords))),
      tabs({
        Keys: list("keys", KEYS, (row) => [row.database, row.name]),
        Subscriptions: list("channels", SUBSCRIPTIONS, (row) => [row.type, row.name]),
      }),
    ]),
  ];
}
