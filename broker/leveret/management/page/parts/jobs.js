// Long work on a backlog, which the broker does a second at a time.

import { get, post } from "../base/api.js";
import { redraw } from "../base/dom.js";
import { counted, number } from "../base/text.js";
import { warning } from "./basics.js";
import { done } from "./form.js";

const SECONDS = 1;
const STOPS = {
  gone: "It stopped early, since a queue was deleted or the broker is stopping.",
  paused: "It was stopped before the end.",
};

const progressOf = ({ examined, total }) => `Looked at ${number(examined)} of ${counted(total)}…`;

// `ask` sends parameters and gives a report. `goesOn` sees each one that is not the last.
async function run(ask, parameters, goesOn) {
  let report = await ask({ ...parameters, seconds: SECONDS });
  while (report.stopped === "paused" && goesOn(report))
    report = await ask({ cursor: report.cursor, seconds: SECONDS });
  return report;
}

export async function peek(target, parameters, { signal, step } = {}) {
  const messages = [];
  async function ask(query) {
    const report = await get(target, { query, signal });
    messages.push(...report.messages);
    return report;
  }
  await run(ask, parameters, (report) => (step?.(progressOf(report)), true));
  return messages;
}

export const rehearse = (target, parameters, { signal, step }) =>
  run(
    (body) => post(target, body, { signal }),
    { ...parameters, dry_run: true },
    (report) => (step(progressOf(report)), true),
  );

// For a form's `submit`. `tell` puts a report into words.
export async function perform(target, parameters, work, tell) {
  let latest;
  function goesOn(report) {
    latest = report;
    Object.assign(work, { progress: `${tell(report)} ${progressOf(report)}`, canStop: true });
    redraw();
    return !work.isStopping;
  }
  try {
    const report = await run((body) => post(target, body), parameters, goesOn);
    const stop = STOPS[report.stopped];
    return [done(tell(report)), skips(report), stop && warning(stop)];
  } catch (error) {
    throw Object.assign(error, { progress: latest && ` Before that: ${tell(latest)}` });
  }
}

export const skips = (report, verb = "Skipped") =>
  Object.entries(report.skipped_because ?? {}).map(([cause, count]) =>
    warning(`${verb} ${number(count)}: ${cause}.`),
  );
