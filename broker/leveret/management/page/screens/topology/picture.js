// Draws a graph that has been laid out, in a frame that pans and zooms.

import { h } from "../../base/dom.js";
import { remember } from "../../base/memory.js";
import { button, toolbar } from "../../parts/basics.js";
import { LINE_HEIGHT } from "./layout.js";

const [LEAST_ZOOM, READABLE_ZOOM, MOST_ZOOM, ZOOM_STEP] = [0.05, 0.7, 2.5, 1.25];

function drawBox(node, { x, y, width, height }) {
  const [left, top] = [x - width / 2, y - height / 2];
  return h(
    "a",
    { key: node.id, href: node.href, class: node.classes, "aria-label": node.label },
    h("title", node.label),
    h("rect", { x: left, y: top, width, height, rx: node.kind === "queue" ? 5 : height / 2 }),
    h("text.title", { x: left + 16, y: top + 19 }, node.title),
    h("text", { x: left + 16, y: top + 34 }, node.detail),
  );
}

function drawLabel(arrow, { x, y, width, height }) {
  const line = (text, index) =>
    h("text", { x, y: y - height / 2 + (index + 1) * LINE_HEIGHT - 1 }, text);
  return h(
    "g.label",
    h("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: 4 }),
    arrow.lines.map(line),
  );
}

function drawArrow(arrow, leg) {
  return h(
    "g.arrow",
    { class: arrow.kind.replace(" ", "-") },
    h("title", arrow.label),
    h("path", { d: leg.path }),
    leg.width > 0 && drawLabel(arrow, leg),
  );
}

// The frame scrolls, so the keys and a finger pan it unaided. This adds the mouse.
function pan(event) {
  if (event.buttons === 1 && event.pointerType === "mouse" && !event.target.closest("a"))
    event.currentTarget.scrollBy(-event.movementX, -event.movementY);
}

export function picture(name, nodes, arrows, { boxes, arrows: legs, width, height }) {
  const view = remember(["view", name], () => ({ zoom: null, frame: null, anchor: null }));
  const fitting = ({ clientWidth, clientHeight }) =>
    Math.min(1, clientWidth / width, clientHeight / height);
  // The point at `x` and `y` of the frame stays where it is.
  function zoomTo(zoom, x = view.frame.clientWidth / 2, y = view.frame.clientHeight / 2) {
    const { scrollLeft, scrollTop } = view.frame;
    view.anchor ??= { x, y, left: (scrollLeft + x) / view.zoom, top: (scrollTop + y) / view.zoom };
    view.zoom = Math.min(MOST_ZOOM, Math.max(LEAST_ZOOM, zoom));
  }
  function onwheel(event) {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const { left, top } = view.frame.getBoundingClientRect();
    const factor = ZOOM_STEP ** Math.max(-1, Math.min(1, -event.deltaY / 50));
    zoomTo(view.zoom * factor, event.clientX - left, event.clientY - top);
  }
  function after(frame) {
    frame.onpointermove = pan;
    if (view.zoom === null) {
      const { x, y } =
        boxes[
          Math.max(
            0,
            nodes.findIndex((node) => node.isFocus),
          )
        ];
      view.zoom = Math.max(READABLE_ZOOM, fitting(frame));
      view.anchor = { x: frame.clientWidth / 2, y: frame.clientHeight / 2, left: x, top: y };
    }
    frame.firstChild.setAttribute("width", width * view.zoom);
    const { x, y, left, top } = view.anchor ?? {};
    if (view.anchor) frame.scrollTo(left * view.zoom - x, top * view.zoom - y);
    Object.assign(view, { frame, anchor: null });
  }
  return [
    h(
      "div.canvas",
      { tabindex: 0, role: "group", "aria-label": "Picture of the topology", onwheel, after },
      h(
        "svg",
        { viewBox: `0 0 ${width} ${height}` },
        legs.map((leg) => drawArrow(arrows[leg.arrow], leg)),
        nodes.map((node, index) => drawBox(node, boxes[index])),
      ),
    ),
    toolbar(
      button("Zoom in", () => zoomTo(view.zoom * ZOOM_STEP)),
      button("Zoom out", () => zoomTo(view.zoom / ZOOM_STEP)),
      button("Fit", () => zoomTo(fitting(view.frame))),
      h("span.note", "Drag to pan. Choose a box to see its neighbours."),
    ),
  ];
}
