import { get } from "./api.js";
import { live } from "./live.js";
import { card, figures, heading, number, pagedTable, tags } from "./widgets.js";

const group = ({ name, consumers, pending }) =>
  `${name}: ${consumers} consumers, ${number(pending)} pending`;

export function redis({ vhost }) {
  const summary = (counts) =>
    figures(
      Object.fromEntries(
        Object.entries(counts).map(([name, count]) => [name.replace("_", " "), count]),
      ),
    );
  return [
    heading("Redis"),
    live(() => get(["redis", vhost]), summary),
    card(
      "Lists and streams",
      pagedTable(
        ["redis", vhost, "keys"],
        [
          { title: "Key", sort: "name", show: (row) => row.name },
          {
            title: "Type",
            show: (row) =>
              tags(
                row.type,
                row.database > 0 && `database ${row.database}`,
                row.expires_at && "expires",
              ),
          },
          { title: "Groups", show: (row) => tags(row.groups.map(group)) },
          { title: "Length", sort: "length", numeric: true, show: (row) => number(row.length) },
        ],
      ),
    ),
    card(
      "Subscriptions",
      pagedTable(
        ["redis", vhost, "channels"],
        [
          { title: "Name", show: (row) => row.name },
          { title: "Type", show: (row) => tags(row.type) },
          {
            title: "Subscribers",
            sort: "subscribers",
            numeric: true,
            show: (row) => number(row.subscribers),
          },
        ],
        { filter: false },
      ),
    ),
  ];
}
