import { get, send } from "./api.js";
import { bindForm, bindingTable } from "./bindings.js";
import { trafficCharts } from "./chart.js";
import { CONSUMER_COLUMNS } from "./clients.js";
import { html } from "./dom.js";
import { live } from "./live.js";
import { BODY_SHOWN, messageList, publishForm } from "./messages.js";
import {
  address,
  bytes,
  card,
  columns,
  dangerous,
  declareCard,
  field,
  figures,
  form,
  heading,
  number,
  pagedTable,
  pairs,
  queueLink,
  rateColumn,
  table,
  tags,
} from "./widgets.js";

const features = (queue) =>
  tags(
    queue.type,
    queue.durable && "durable",
    queue.exclusive && "exclusive",
    queue.auto_delete && "auto-delete",
    queue.policy && `policy ${queue.policy}`,
  );
const count = (title, sort) => ({ title, sort, numeric: true, show: (row) => number(row[sort]) });

export function queueList({ vhost }) {
  return [
    heading("Queues"),
    card(
      null,
      pagedTable(
        ["queues", vhost],
        [
          { title: "Name", sort: "name", show: (row) => queueLink(vhost, row.name) },
          { title: "Features", show: features },
          count("Ready", "messages_ready"),
          count("Unacked", "messages_unacknowledged"),
          count("Total", "messages"),
          count("Consumers", "consumers"),
          rateColumn("In", (row) => row.message_stats.publish_details),
          rateColumn("Out", (row) => row.message_stats.deliver_get_details),
        ],
      ),
    ),
    declareCard("queue", vhost, ["classic", "quorum", "stream"]),
  ];
}

function moveForm(path) {
  async function post(action, count, destination) {
    const answer = await send("POST", [...path, action], { count: count || null, destination });
    const causes = Object.entries(answer.skipped_because).map(
      ([cause, skipped]) => ` Skipped ${number(skipped)}: ${cause}.`,
    );
    return html(
      "p",
      { class: answer.skipped ? "error" : "good" },
      `Moved ${number(answer.moved)}. Left ${number(answer.left)} ready`,
      ` and ${number(answer.unacked)} unacked.`,
      causes,
    );
  }
  const fields = [
    field("At most", "count", { type: "number", min: 1, placeholder: "all" }),
    field("Queue to move to", "destination"),
  ];
  return form(fields, {
    Move: ({ count, destination }) => post("move", count, destination),
    "Replay dead letters": ({ count }) => post("replay", count),
  });
}

export function queuePage(_, vhost, name) {
  const path = ["queues", vhost, name];
  const charts = trafficCharts();
  async function load() {
    const queue = await get(path);
    charts.add(queue, queue.message_stats);
    return queue;
  }
  const summary = (queue) => [
    html(
      "p",
      {},
      features(queue),
      pairs(queue.effective_policy_definition),
      pairs({ ...queue.arguments, "x-queue-type": undefined }),
    ),
    figures({
      ready: queue.messages_ready,
      unacked: queue.messages_unacknowledged,
      consumers: queue.consumers,
      size: bytes(queue.message_bytes),
      "on disk only": queue.messages_paged_out,
    }),
  ];
  const peekFields = [
    field("State", "state", { options: ["ready", "unacked"] }),
    field("Count", "count", { type: "number", value: 10, min: 1, max: 1000 }),
  ];
  return [
    heading(
      name,
      dangerous("Purge", `Remove every ready message from ${name}?`, () =>
        send("DELETE", [...path, "contents"]),
      ),
      dangerous("Delete", `Delete ${name} and its messages?`, () =>
        send("DELETE", path).then(() => location.assign(address("queues"))),
      ),
    ),
    live(load, summary),
    charts,
    card(
      "Messages",
      form(peekFields, {
        Peek: async (query) =>
          messageList(vhost, await get([...path, "peek"], { ...query, truncate: BODY_SHOWN })),
      }),
    ),
    columns(
      card("Publish to this queue", publishForm(vhost, "", name)),
      card("Move or replay", moveForm(path)),
    ),
    card(
      "Bindings",
      bindingTable([...path, "bindings"]),
      bindForm(
        vhost,
        { kind: "queue", destination: name },
        field("From exchange", "source", { required: true }),
      ),
    ),
    card(
      "Consumers",
      live(
        () => get(path, { columns: "consumer_details" }),
        (queue) => table(queue.consumer_details.slice(0, 100), CONSUMER_COLUMNS),
      ),
    ),
  ];
}
