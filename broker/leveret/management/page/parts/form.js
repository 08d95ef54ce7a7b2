// The one way to change something. A form runs its one action once, says how it went, and clears.

import { Outage } from "../base/api.js";
import { h, redraw } from "../base/dom.js";
import { refresh, trouble } from "../base/feeds.js";
import { draft, remember } from "../base/memory.js";
import { button, failure, note, warning } from "./basics.js";

const IN_DOUBT = "It may or may not have been done, so look before you try again.";

// A result, with whatever the broker says that it ignored.
export const done = (text, reply) => [
  h("p.good", text),
  reply?.warnings && warning(reply.warnings),
];

export const faultOf = (error) =>
  failure(error.message, error instanceof Outage && ` ${IN_DOUBT}`, error.progress);

async function run(state, { initial, submit, isHarmless }) {
  // A paused broker would do it on waking, long after anyone expects that.
  if (trouble()?.isDown) {
    state.result = failure("The broker is not answering, so nothing was sent.");
    return;
  }
  const work = (state.work = { progress: null, canStop: false, isStopping: false });
  state.result = null;
  try {
    state.result = await submit(state.values, work);
    Object.assign(state, { sent: state.values, values: initial(), isSpent: !isHarmless });
  } catch (error) {
    state.result = isHarmless ? failure(error.message) : faultOf(error);
  }
  state.work = null;
  refresh();
  redraw();
}

function guardKeys(event, takesEnter) {
  const isInField = event.target.tagName === "INPUT";
  const isText = event.target.tagName === "TEXTAREA";
  if (event.key === "Enter" && !isText && (event.repeat || (isInField && !takesEnter)))
    event.preventDefault();
}

// `fields` describes the inputs for an object of values, and `submit` gives the result to show. It
// may be `isWaiting` for something that must be read first, `isDangerous`, or `isHarmless` if it
// changes nothing. With `canRepeat` it keeps a draft, and offers what was sent again.
export function form(label, options) {
  options = { initial: () => ({}), fields: () => null, takesEnter: true, ...options };
  const keep = options.canRepeat ? draft : remember;
  const state = keep(["form", label], () => ({ values: options.initial() }));
  const { work } = state;
  const isOff = () => Boolean(state.work || state.isSpent || options.isWaiting?.(state.values));
  const again = () => Object.assign(state, { values: state.sent, isSpent: false, result: null });
  return h(
    "form",
    {
      "aria-busy": String(Boolean(work)),
      oninput: () => (state.isSpent = false),
      onbeforeinput: (event) => state.work && event.preventDefault(),
      onkeydown: (event) => guardKeys(event, options.takesEnter),
      onsubmit(event) {
        event.preventDefault();
        if (!isOff()) run(state, options);
      },
    },
    h("div.fields", options.fields(state.values)),
    h(
      "div.toolbar",
      h(
        "button",
        {
          class: options.isDangerous ? "primary danger" : "primary",
          "aria-disabled": String(isOff()),
          // The second half of a double click may come after the first has been answered.
          onclick: (event) => event.detail > 1 && event.preventDefault(),
        },
        work ? `${label}…` : label,
      ),
      options.buttons?.(work),
      work?.canStop && button("Stop", () => (work.isStopping = true)),
      options.canRepeat && state.isSpent && button("Fill in the same again", again),
    ),
    h("div.result", { role: "status" }, work?.progress ? note(work.progress) : state.result),
  );
}
