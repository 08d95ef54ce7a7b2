// A picture of how exchanges lead to queues, in columns from left to right.

import { exchangePart, get, send } from "./api.js";
import { html, svg } from "./dom.js";
import { live } from "./live.js";
import { address, card, compact, heading, note, number } from "./widgets.js";

const [BOX_WIDTH, BOX_HEIGHT, COLUMN, ROW, MOST_QUEUES, MOST_EDGES] = [190, 44, 345, 62, 40, 200];

const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

async function load(vhost, name) {
  const query = {
    name,
    page: 1,
    page_size: MOST_QUEUES,
    columns: "name,messages,consumers,arguments,effective_policy_definition",
  };
  const { items: queues, filtered_count } = await get(["queues", vhost], query);
  const exchanges = await get(["exchanges", vhost], { columns: "name,type,arguments" });
  const bindings = await send("POST", ["bindings", vhost, "leading-to"], {
    queues: queues.map((queue) => queue.name),
  });
  return { queues, exchanges, bindings: bindings.slice(0, MOST_EDGES), total: filtered_count };
}

function graph(vhost, { queues, exchanges, bindings }) {
  const nodes = new Map();
  const edges = new Map();
  for (const { name, messages, consumers } of queues) {
    const detail = `${compact(messages)} messages, ${compact(consumers)} consumers`;
    nodes.set(`queue ${name}`, {
      name,
      kind: "queue",
      detail,
      href: address("queues", vhost, name),
    });
  }
  const byName = new Map(exchanges.map((each) => [each.name, each]));
  function exchange(name) {
    const id = `exchange ${name}`;
    if (!nodes.has(id)) {
      const found = byName.get(name);
      const href = address("exchanges", vhost, exchangePart(name));
      nodes.set(id, {
        name: name || "(default)",
        kind: "exchange",
        detail: found?.type ?? "does not exist",
        href,
      });
      const alternate = found?.arguments["alternate-exchange"];
      if (alternate != null) connect(nodes.get(id), exchange(alternate), "alternate", true);
    }
    return nodes.get(id);
  }
  function connect(from, to, label, indirect = false) {
    const id = JSON.stringify([from.kind, from.name, to.kind, to.name, indirect]);
    if (!edges.has(id)) edges.set(id, { from, to, labels: [], indirect });
    if (label) edges.get(id).labels.push(label);
  }
  for (const { source, destination, destination_type, routing_key } of bindings) {
    const to =
      destination_type === "queue" ? nodes.get(`queue ${destination}`) : exchange(destination);
    if (to) connect(exchange(source), to, routing_key);
  }
  for (const queue of queues) {
    const target =
      queue.arguments["x-dead-letter-exchange"] ??
      queue.effective_policy_definition["dead-letter-exchange"];
    const direct =
      target === "" && nodes.get(`queue ${queue.arguments["x-dead-letter-routing-key"]}`);
    if (target != null)
      connect(nodes.get(`queue ${queue.name}`), direct || exchange(target), "dead letters", true);
  }
  return [[...nodes.values()], [...edges.values()]];
}

// Each node goes one column to the right of whatever leads to it, cycles apart.
function place(nodes, edges) {
  const leadingTo = (node) => edges.filter(({ to }) => to === node).map(({ from }) => from);
  function column(node) {
    if (node.column === undefined) {
      node.column = -1;
      node.column = Math.max(
        node.kind === "queue" ? 1 : 0,
        ...leadingTo(node).map((from) => column(from) + 1),
      );
    }
    return node.column;
  }
  nodes.forEach(column);
  const bottom = [];
  for (let index = 0; nodes.some((node) => node.column >= index); index++) {
    const wanted = (node) => Math.min(...leadingTo(node).map((from) => from.y ?? Infinity), 1e6);
    for (const node of nodes
      .filter((each) => each.column === index)
      .sort((a, b) => wanted(a) - wanted(b))) {
      node.x = 2 + index * COLUMN;
      node.y = Math.max(bottom[index] ?? 2, wanted(node) % 1e6);
      bottom[index] = node.y + ROW;
    }
  }
}

function drawEdge({ from, to, labels, indirect }) {
  const [x1, y1, x2, y2] = [
    from.x + BOX_WIDTH,
    from.y + BOX_HEIGHT / 2,
    to.x,
    to.y + BOX_HEIGHT / 2,
  ];
  const label = labels.join(", ");
  return svg(
    "g",
    { class: indirect ? "edge indirect" : "edge" },
    svg("path", {
      d: `M${x1},${y1} C${x1 + 30},${y1} ${x1 + 20},${y2} ${x1 + 50},${y2} H${x2} m-7,-4 l7,4 l-7,4`,
    }),
    svg("text", { x: x2 - 12, y: y2 - 6 }, shorten(label, 15), svg("title", {}, label)),
  );
}

function drawNode({ name, kind, detail, href, x, y }) {
  return svg(
    "a",
    { href, class: kind },
    svg("title", {}, name),
    svg("rect", { x, y, width: BOX_WIDTH, height: BOX_HEIGHT, rx: kind === "queue" ? 5 : 22 }),
    svg("text", { x: x + 16, y: y + 19, class: "name" }, shorten(name, 23)),
    svg("text", { x: x + 16, y: y + 34 }, detail),
  );
}

function draw(vhost, data) {
  const [nodes, edges] = graph(vhost, data);
  if (!nodes.length) return note("No queues.");
  place(nodes, edges);
  const width = Math.max(...nodes.map(({ x }) => x)) + BOX_WIDTH + 10;
  const height = Math.max(...nodes.map(({ y }) => y)) + ROW;
  return [
    data.total > MOST_QUEUES &&
      note(`The first ${MOST_QUEUES} of ${number(data.total)} queues. Filter to see others.`),
    html(
      "div",
      { class: "scroll" },
      svg(
        "svg",
        { class: "topology", width, viewBox: `0 0 ${width} ${height}` },
        edges.map(drawEdge),
        nodes.map(drawNode),
      ),
    ),
  ];
}

export function topology({ vhost }) {
  const filter = html("input", {
    type: "search",
    placeholder: "Filter queues by name",
    "aria-label": "Filter queues by name",
    oninput: () => picture.update(),
  });
  const picture = live(
    () => load(vhost, filter.value),
    (data) => draw(vhost, data),
  );
  return [heading("Topology"), card(null, filter, picture)];
}
