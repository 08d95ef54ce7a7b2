// Measures a graph's boxes and labels, has them laid out, and routes the arrows between them.

import { redraw } from "../../base/dom.js";
import { remember } from "../../base/memory.js";

export const LINE_HEIGHT = 14;
const BOX_HEIGHT = 44;
const BACK_OFFSET = 12; // Keeps an arrow that runs backwards off those that run forwards.

const ruler = new OffscreenCanvas(1, 1).getContext("2d");

function widthOf(lines, font) {
  ruler.font = `${font} system-ui, sans-serif`;
  return Math.ceil(Math.max(0, ...lines.map((line) => ruler.measureText(line).width)));
}

const labelSize = (lines) => ({
  width: lines.length && widthOf(lines, "11px") + 10,
  height: lines.length && lines.length * LINE_HEIGHT + 4,
});

// An arrow to its own start goes by way of a box that is only its label.
function measure(nodes, arrows) {
  const boxes = nodes.map(({ title }) => ({
    width: Math.max(176, widthOf([title], "600 13px") + 36),
    height: BOX_HEIGHT,
  }));
  const legs = arrows.flatMap(({ from, to, lines }, arrow) => {
    if (from !== to) return [{ arrow, from, to, ...labelSize(lines) }];
    const turn = boxes.push({ width: 2, height: 2 * BACK_OFFSET }) - 1;
    return [
      { arrow, from, to: turn, isHalf: true, ...labelSize(lines) },
      { arrow, from: turn, to, ...labelSize([]) },
    ];
  });
  return { boxes, arrows: legs };
}

// An arrow is level wherever its layer has boxes or labels, and bends only in the gaps between
// layers. So it never runs behind anything.
function route({ boxes, arrows }) {
  const halves = new Map();
  for (const { x, width } of [...boxes, ...arrows].filter((each) => each.width))
    halves.set(Math.round(x), Math.max(halves.get(Math.round(x)) ?? 0, width / 2));
  const half = ({ x }) => halves.get(Math.round(x)) ?? 0;
  return arrows.map((leg) => {
    const [from, to] = [boxes[leg.from], boxes[leg.to]];
    const way = Math.sign(to.x - from.x);
    const port = ({ x, y }) => ({ x, y: way > 0 ? y : y + BACK_OFFSET });
    const stops = [port(from), ...leg.points.slice(1, -1), port(to)];
    const bends = stops.slice(1).map((stop, index) => {
      const last = stops[index];
      const [start, end] = [last.x + way * half(last), stop.x - way * half(stop)];
      const middle = (start + end) / 2;
      return `H${start} C${middle},${last.y} ${middle},${stop.y} ${end},${stop.y}`;
    });
    const [start, tip] = [from.x + (way * from.width) / 2, to.x - (way * to.width) / 2];
    const end = leg.isHalf ? `v${BACK_OFFSET}` : `m${-7 * way},-4 l${7 * way},4 l${-7 * way},4`;
    return { ...leg, path: `M${start},${stops[0].y} ${bends.join(" ")} H${tip} ${end}` };
  });
}

class Layout {
  result;
  failure;
  #worker = new Worker(new URL("worker.js", import.meta.url));

  constructor(nodes, arrows) {
    const finish = (outcome) => (Object.assign(this, outcome), this.stop(), redraw());
    this.#worker.onmessage = ({ data }) => finish({ result: { ...data, arrows: route(data) } });
    this.#worker.onerror = () => finish({ failure: Date.now() });
    this.#worker.postMessage(measure(nodes, arrows));
  }

  stop() {
    this.#worker.terminate();
  }
}

// Only a change of shape moves anything. Figures change in place.
export function layOut(nodes, arrows, attempt) {
  const shape = [nodes.map(({ title }) => title), arrows.map((a) => [a.from, a.to, a.lines])];
  return remember(["layout", shape, attempt], () => new Layout(nodes, arrows));
}
