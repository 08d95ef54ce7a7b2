import { get } from "./api.js";
import { trafficCharts } from "./chart.js";
import { html } from "./dom.js";
import { live } from "./live.js";
import { BODY_SHOWN, messageList } from "./messages.js";
import {
  bytes,
  card,
  columns,
  figures,
  heading,
  number,
  queueLink,
  table,
  tags,
} from "./widgets.js";

function nodeCard(nodes) {
  return table(nodes, [
    {
      title: "Node",
      show: (node) => [
        node.name,
        Object.values(node.alarms).map((reason) =>
          html("p", { class: "error" }, `Publishers are blocked: ${reason}`),
        ),
      ],
    },
    { title: "Serves", show: (node) => tags(node.vhosts) },
    { title: "Memory", show: (node) => `${bytes(node.mem_used)} of ${bytes(node.mem_limit)}` },
    { title: "Free disk", show: (node) => bytes(node.disk_free) },
    { title: "Version", show: (node) => tags(node.leveret_version) },
  ]);
}

export function overview({ vhost, monitors }) {
  const charts = trafficCharts();
  async function load() {
    const { queue_totals, message_stats, object_totals } = await get(["overview"]);
    charts.add(queue_totals, message_stats);
    return object_totals;
  }
  const deepest = {
    page: 1,
    page_size: 5,
    sort: "messages",
    sort_reverse: true,
    columns: "name,messages,consumers",
  };
  return [
    heading("Overview"),
    live(load, figures),
    charts,
    columns(
      card(
        "Deepest queues",
        live(
          () => get(["queues", vhost], deepest),
          ({ items }) =>
            table(items, [
              { title: "Queue", show: (row) => queueLink(vhost, row.name) },
              { title: "Messages", show: (row) => number(row.messages), numeric: true },
              { title: "Consumers", show: (row) => number(row.consumers), numeric: true },
            ]),
        ),
      ),
      card(
        "Recently unroutable",
        live(
          () => get(["unroutable", vhost], { truncate: BODY_SHOWN }),
          (rows) => messageList(vhost, rows.slice(0, 3)),
        ),
      ),
    ),
    monitors &&
      card(
        "Nodes",
        live(() => get(["nodes"]), nodeCard),
      ),
  ];
}
