// Line charts of the readings that the broker has kept, so that they are full from the start.

import { h } from "../base/dom.js";
import { compact, number, timeOfDay } from "../base/text.js";
import { card, columns, rate } from "./basics.js";

const [WIDTH, HEIGHT] = [600, 120];

function roundUp(value) {
  const step = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 4, 6, 8, 10].find((times) => times * step >= value) * step;
}

// Each series has a `name`, a value for each of the `times`, and its `latest` in words.
function chart(title, times, series) {
  const [start, end] = [times[0], times.at(-1)];
  const top = roundUp(Math.max(2, ...series.flatMap(({ values }) => values)));
  const x = (index) => (((times[index] - start) / (end - start || 1)) * WIDTH).toFixed(1);
  const y = (value) => (HEIGHT * (1 - value / top)).toFixed(1);
  const levels = [top, top / 2, 0];
  const line = ({ values }, index) =>
    h(`polyline.series-${index}`, {
      points: values.map((value, at) => `${x(at)},${y(value)}`).join(" "),
    });
  const key = ({ name, latest }, index) => h(`span.series-${index}`, `${name} `, h("b", latest));
  const picture = {
    viewBox: `0 0 ${WIDTH} ${HEIGHT}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": `${title} from ${timeOfDay(start)} to ${timeOfDay(end)}`,
  };
  return card(
    title,
    h(
      "div.chart",
      h(
        "div.levels",
        levels.map((level) => h("span", compact(level))),
      ),
      h(
        "svg",
        picture,
        levels.map((level) => h("line", { x2: WIDTH, y1: y(level), y2: y(level) })),
        series.map(line).reverse(),
      ),
      h("div.times", h("span", timeOfDay(start)), h("span", timeOfDay(end))),
    ),
    h("div.legend", series.map(key)),
  );
}

function depthChart(object, titles) {
  const series = ([field, name]) => ({
    name,
    values: [...object.past[field], object[field]],
    latest: number(object[field]),
  });
  return chart(
    "Messages waiting",
    [...object.past.time, object.now],
    Object.entries(titles).map(series),
  );
}

export function rateChart({ past, now, message_stats }, titles) {
  const seconds = (index) => (past.time[index + 1] - past.time[index]) / 1000;
  const series = ([field, name]) => {
    const details = message_stats[`${field}_details`];
    const rates = past[field]
      .slice(1)
      .map((total, index) => Math.max(0, total - past[field][index]) / seconds(index));
    const values = [...rates, Number(details.rate)];
    return { name, values: [values[0], ...values], latest: rate(details) };
  };
  const times = [past.time[0] ?? now, ...past.time.slice(1), now];
  return chart("Message rates", times, Object.entries(titles).map(series));
}

export const trafficCharts = (object) =>
  columns(
    depthChart(object, { messages_ready: "Ready", messages_unacknowledged: "Unacked" }),
    rateChart(object, { publish: "Published", deliver_get: "Delivered", ack: "Acked" }),
  );
