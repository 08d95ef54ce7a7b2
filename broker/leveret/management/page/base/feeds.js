// A feed asks the broker for one thing for as long as it is shown, and knows how fresh it is.

import { get, Outage, post } from "./api.js";
import { redraw } from "./dom.js";
import { remember } from "./memory.js";

const PATIENCE = 4000;
const TYPING_PAUSE = 150;
const REST = 4; // Times as long as an answer took, so that a busy broker is asked less.
const LONGEST_REST = 15_000; // Except for a search, whose result shows its own age.

const feeds = new Set();

class Feed {
  data; // The latest answer. It is kept through an outage, and while a new question is on its way.
  failure;
  heard; // When the data came.
  progress;
  answered; // The question that the data answers.
  isCurrent = false; // Whether the data answers the present question.
  #question;
  #options;
  #timer;
  #asking;
  #waitingSince;

  constructor(target) {
    this.target = target;
    feeds.add(this);
  }

  want(options) {
    const question = JSON.stringify([options.query, options.body]);
    this.#options = options;
    if (question === this.#question) return;
    this.isCurrent = false;
    this.askIn(this.#question ? TYPING_PAUSE : 0);
    this.#question = question;
  }

  askIn(delay) {
    this.#cancel();
    this.#timer = setTimeout(() => this.#ask(), delay);
  }

  async #ask() {
    const { query, body, load, seconds = 2, isHeld } = this.#options;
    if (this.isCurrent && (isHeld || document.hidden)) return this.askIn(500);
    const { signal } = (this.#asking = new AbortController());
    const began = Date.now();
    this.#waitingSince ??= began;
    const step = (progress) => {
      [this.progress, this.#waitingSince] = [progress, Date.now()];
      redraw();
    };
    const asking =
      load?.({ signal, step }) ??
      (body ? post(this.target, body, { signal }) : get(this.target, { query, signal }));
    const [data, failure] = await asking.then(
      (data) => [data, undefined],
      (failure) => [failure instanceof Outage ? this.data : undefined, failure],
    );
    if (signal.aborted) return;
    Object.assign(this, { data, failure, progress: undefined });
    this.#waitingSince = undefined;
    if (failure instanceof Outage) this.askIn(2000);
    else {
      [this.heard, this.answered, this.isCurrent] = [Date.now(), this.#question, true];
      const rest = Math.min(REST * (Date.now() - began), load ? Infinity : LONGEST_REST);
      this.askIn(Math.max(seconds * 1000, rest));
    }
    redraw();
  }

  isStale() {
    return this.failure instanceof Outage || Date.now() - this.#waitingSince > PATIENCE;
  }

  #cancel() {
    clearTimeout(this.#timer);
    this.#asking?.abort();
  }

  stop() {
    this.#cancel();
    feeds.delete(this);
  }
}

// Options: a `query`, a `body` or a `load` of its own; `seconds` between answers, unless it
// `isHeld`; and a `slot`, to tell two feeds of one target apart.
export function follow(target, options = {}) {
  const feed = remember(["feed", target, options.slot], () => new Feed(target));
  feed.want(options);
  return feed;
}

// Answers that are on their way are dropped, since they may be from before a change.
export function refresh() {
  for (const feed of feeds) {
    feed.isCurrent = false;
    feed.askIn(0);
  }
}

export const PULSE = "page/me";

// Nothing, if all is fresh. `isDown` means that even the lightest request goes unanswered.
export function trouble() {
  const stale = [...feeds].filter((feed) => feed.isStale());
  const pulse = stale.find((feed) => feed.target === PULSE);
  const heard = stale.map((feed) => feed.heard).filter(Boolean);
  if (!stale.length) return null;
  return {
    isDown: Boolean(pulse),
    since: heard.length ? Math.min(...heard) : null,
    reason: (pulse ?? stale[0]).failure?.message ?? "The broker is not answering.",
  };
}

// A long wait says nothing of the next one if the broker was away.
let wasDown = false;
export function noticeRecovery() {
  const isDown = Boolean(trouble()?.isDown);
  if (wasDown && !isDown) refresh();
  wasDown = isDown;
}
