// Keeps the open view fresh. Leaving a view ends all its polling.

import { html, put } from "./dom.js";

const POLL_MILLISECONDS = 2000;
let updates = [];

export function forgetUpdates() {
  updates = [];
}

export const refresh = () => Promise.all(updates.map((update) => update()));

// An element that shows what `draw` makes of what `load` gives, now and after each poll.
export function live(load, draw) {
  const element = html("div", { class: "live" });
  let shown;
  let latest = 0;
  element.update = async () => {
    const turn = ++latest;
    try {
      const data = await load();
      const text = JSON.stringify(data);
      // Redrawing what is unchanged would lose the reader's selection.
      if (turn === latest && text !== shown) put(element, draw(data));
      if (turn === latest) shown = text;
    } catch (error) {
      shown = undefined;
      put(element, html("p", { class: "error", role: "alert" }, error.message));
    }
  };
  updates.push(element.update);
  element.update();
  return element;
}

(async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
})();
