import { send } from "./api.js";
import {
  card,
  dangerous,
  heading,
  number,
  pagedTable,
  queueLink,
  rateColumn,
  tags,
} from "./widgets.js";

export const CONSUMER_COLUMNS = [
  { title: "Tag", show: (row) => row.consumer_tag },
  { title: "Queue", show: (row) => queueLink(row.queue.vhost, row.queue.name) },
  { title: "Channel", show: (row) => row.channel_details.name },
  {
    title: "Features",
    show: (row) =>
      tags(
        row.ack_required ? "manual ack" : "auto ack",
        row.exclusive && "exclusive",
        !row.active && "standing by",
      ),
  },
  { title: "Prefetch", numeric: true, show: (row) => number(row.prefetch_count) },
];

export function connections({ vhost }) {
  const close = ({ name }) =>
    dangerous("Close", `Close ${name}?`, () => send("DELETE", ["connections", name]));
  return [
    heading("Connections"),
    card(
      null,
      pagedTable(
        ["vhosts", vhost, "connections"],
        [
          {
            title: "Name",
            sort: "name",
            show: (row) => [row.name, " ", tags(row.user_provided_name)],
          },
          { title: "User", sort: "user", show: (row) => row.user },
          { title: "State", show: (row) => tags(row.state, row.protocol, row.ssl && "TLS") },
          {
            title: "Channels",
            sort: "channels",
            numeric: true,
            show: (row) => number(row.channels),
          },
          rateColumn("Bytes in", (row) => row.recv_oct_details),
          rateColumn("Bytes out", (row) => row.send_oct_details),
          { title: "", numeric: true, show: close },
        ],
      ),
    ),
    card("Consumers", pagedTable(["consumers", vhost], CONSUMER_COLUMNS, { filter: false })),
  ];
}
