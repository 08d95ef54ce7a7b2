// Line charts of the last two minutes, from the readings that this page has taken.

import { html, put, svg } from "./dom.js";
import { card, columns, compact, number } from "./widgets.js";

const [WIDTH, HEIGHT, LEFT, SPAN] = [560, 150, 52, 120_000];

function roundUp(value) {
  const step = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].find((times) => times * step >= value) * step;
}

function draw(readings, names, unit) {
  const now = readings.at(-1).time;
  const top = roundUp(Math.max(2, ...readings.flatMap(({ values }) => values)));
  const x = (time) => WIDTH - ((now - time) / SPAN) * (WIDTH - LEFT);
  const y = (value) => HEIGHT - 6 - (value / top) * (HEIGHT - 16);
  const grid = [0, top / 2, top].map((level) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(level), y2: y(level) }),
    svg("text", { x: LEFT - 8, y: y(level) + 4 }, compact(level)),
  ]);
  const line = (_, index) =>
    svg("polyline", {
      class: `series-${index}`,
      points: readings.map(({ time, values }) => `${x(time)},${y(values[index])}`).join(" "),
    });
  const key = (name, index) =>
    html(
      "span",
      { class: `series-${index}` },
      `${name} `,
      html("b", {}, number(readings.at(-1).values[index]), unit),
    );
  return [
    svg(
      "svg",
      {
        class: "chart",
        viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
        role: "img",
        "aria-label": names.join(", "),
      },
      grid,
      names.map(line),
    ),
    html("div", { class: "legend" }, names.map(key)),
  ];
}

function chart(names, unit) {
  const element = html("div");
  let readings = [];
  element.add = (values) => {
    const time = Date.now();
    readings = [...readings.filter((reading) => time - reading.time <= SPAN), { time, values }];
    put(element, draw(readings, names, unit));
  };
  return element;
}

export function trafficCharts() {
  const depth = chart(["Ready", "Unacked"], "");
  const rates = chart(["Published", "Delivered", "Acked"], "/s");
  const element = columns(card("Messages waiting", depth), card("Message rates", rates));
  element.add = (totals, stats) => {
    depth.add([totals.messages_ready ?? 0, totals.messages_unacknowledged ?? 0]);
    rates.add(["publish", "deliver_get", "ack"].map((name) => stats[`${name}_details`]?.rate ?? 0));
  };
  return element;
}
