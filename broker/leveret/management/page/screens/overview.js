import { address, here } from "../base/address.js";
import { path } from "../base/api.js";
import { h } from "../base/dom.js";
import { counted, duration, size, visible } from "../base/text.js";
import {
  card,
  columns,
  failure,
  figures,
  heading,
  link,
  live,
  named,
  note,
  queueLink,
  warning,
} from "../parts/basics.js";
import { trafficCharts } from "../parts/chart.js";
import { addressOf } from "../parts/message.js";
import { actionColumn, countColumn, table } from "../parts/table.js";
import { whyButton } from "./explain.js";

const FEW = 5;

function deepestQueues() {
  const query = { page: 1, page_size: FEW, sort: "messages", sort_reverse: true };
  const layout = [
    { title: "Queue", show: (row) => queueLink(row.name) },
    countColumn("Messages", "messages"),
    countColumn("Consumers", "consumers"),
  ];
  return live(path`queues/${here.vhost}`, { query }, ({ items }) =>
    table(items, layout, { empty: "There are no queues." }),
  );
}

function undelivered(dropped) {
  const layout = [{ title: "Latest unroutable", show: addressOf }, actionColumn(whyButton)];
  const all = (text, tab) => link(text, address("undelivered", undefined, { tab }));
  return live(path`unroutable/${here.vhost}`, { query: { truncate: 0 } }, (rows) => [
    h(
      "p",
      all(counted(dropped, "dropped message")),
      " and ",
      all(counted(rows.length, "unroutable one"), "unroutable"),
      " are kept.",
    ),
    rows.length > 0 && table(rows.slice(0, FEW - 1), layout, { key: (_, index) => index }),
  ]);
}

const nodeTable = (nodes) =>
  table(nodes, [
    {
      title: "Node",
      show: (node) => [named(node.name), Object.values(node.alarms).map((each) => failure(each))],
    },
    {
      title: "Serves",
      show: ({ vhosts }) =>
        vhosts.length > FEW
          ? counted(vhosts.length, "virtual host")
          : vhosts.map(visible).join(", "),
    },
    { title: "Memory", show: (node) => `${size(node.mem_used)} of ${size(node.mem_limit)}` },
    { title: "Free disk", show: (node) => size(node.disk_free) },
    { title: "Up for", show: (node) => duration(node.uptime) },
    { title: "Version", show: (node) => node.leveret_version },
  ]);

export function overview({ me, standing }) {
  const mayList = standing.may_enter || me.levels.includes("administrator");
  return [
    heading(["Overview of ", named(here.vhost)]),
    live(path`page/vhosts/${here.vhost}`, {}, (vhost) => {
      const { connections, channels, consumers, exchanges, queues } = vhost;
      return [
        vhost.description && note(vhost.description),
        vhost.hindered_links > 0 &&
          warning(
            link(
              `${counted(vhost.hindered_links, "link is", "links are")} held up`,
              address("links"),
            ),
          ),
        figures({ connections, channels, consumers, exchanges, queues }),
        trafficCharts(vhost),
        columns(
          mayList && card("Deepest queues", deepestQueues()),
          standing.may_enter && card("Undelivered", undelivered(vhost.dropped)),
        ),
      ];
    }),
    me.levels.includes("monitor") && card("Nodes", live("nodes", { seconds: 5 }, nodeTable)),
  ];
}
