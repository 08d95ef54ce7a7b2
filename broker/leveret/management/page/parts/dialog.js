// One dialog at a time, and the notice that tells how its action went.

import { address, asAt, here } from "../base/address.js";
import { h } from "../base/dom.js";
import { within } from "../base/memory.js";
import { button, live, warning } from "./basics.js";
import { faultOf, form } from "./form.js";

let current = null;
let opened = 0;
let notice = null;

const screen = () => address(here.section, here.name);

export function openDialog(title, describe) {
  current = { title, describe, number: ++opened, screen: screen(), place: { ...here } };
  notice = null;
}

const close = () => (current = null);

export function closeAll() {
  current = notice = null;
}

export const closeButton = () => button("Close", close, { autofocus: true });

// A form that closes its dialog when it succeeds. A dangerous one starts on Cancel, so that
// a second Enter is not taken for a yes.
export function dialogForm(label, { submit, startsOnCancel, ...options }) {
  const own = current;
  async function submitAndClose(values, work) {
    own.isBusy = true;
    try {
      const content = await submit(values, work);
      notice = { content, screen: screen() };
      if (current === own) close();
    } catch (error) {
      if (current !== own || own.screen !== screen())
        notice = { content: faultOf(error), screen: screen() };
      throw error;
    } finally {
      own.isBusy = false;
    }
  }
  const cancel = (work) =>
    !work && button("Cancel", close, { "data-first": options.isDangerous || startsOnCancel });
  return form(label, { ...options, submit: submitAndClose, buttons: cancel });
}

// Asks before something is lost. With `about`, the question is put from that feed's fresh figures.
export function confirm(title, label, { about, question, act }) {
  const ask = (data) =>
    dialogForm(label, {
      isDangerous: true,
      fields: () => question(data),
      submit: () => act(data),
    });
  openDialog(title, () => (about ? live(about, {}, ask) : ask()));
}

function keepOpen(element) {
  if (element.open && !current) element.close();
  if (!element.open && current) element.showModal();
  // What deserves the focus may only come with the first answer.
  const find = (selector) => element.querySelector(selector);
  const first = find("[data-first]") ?? find("form :is(input, select, textarea), [autofocus]");
  if (current && first && !current.wasFocused) {
    current.wasFocused = true;
    first.focus();
  }
}

function leave() {
  if (!current?.isBusy) close();
}

// Escape also closes a list of suggestions, so it is easily pressed once too often.
function onEscape(event) {
  event.preventDefault();
  if (current?.hasTyping && !current.wasWarned) current.wasWarned = true;
  else leave();
}

export const isDialogOpen = () => current !== null;

// One that is at work stays through Back, so that its progress and its Stop button do.
export function dialog(banner) {
  if (current?.screen !== screen()) leave();
  const content = current && asAt(current.place, () => within(current.number, current.describe));
  const oninput = () => Object.assign(current, { hasTyping: true, wasWarned: false });
  return h(
    "dialog",
    { "aria-labelledby": "dialog-title", after: keepOpen, oncancel: onEscape, oninput },
    current &&
      h(
        "div.stack",
        { key: current.number },
        banner(),
        h(
          "header",
          h("h2", { id: "dialog-title" }, current.title),
          button("×", leave, { "aria-label": "Dismiss", class: "quiet" }),
        ),
        current.wasWarned && !current.isBusy && warning("Escape again discards what you typed."),
        content,
      ),
  );
}

addEventListener("beforeunload", (event) => current?.isBusy && event.preventDefault());

export function noticeBar() {
  if (notice?.screen !== screen()) notice = null;
  const dismiss = button("×", () => (notice = null), { "aria-label": "Dismiss", class: "quiet" });
  return h("div.notice", { role: "status" }, notice && [h("div", notice.content), dismiss]);
}
