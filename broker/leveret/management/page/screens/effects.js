// What a change of policies would do. A loss needs consent, to that very change.

import { here } from "../base/address.js";
import { path } from "../base/api.js";
import { follow } from "../base/feeds.js";
import { remember } from "../base/memory.js";
import { counted, listed } from "../base/text.js";
import { live, note, warning } from "../parts/basics.js";
import { checkbox } from "../parts/fields.js";
import { FEDERATION_LOSS } from "./links.js";

const REMARKS = {
  outranked: (names) => `It also matches ${names}, where another policy has a higher priority.`,
  unable: (names) => `It cannot apply to ${names}, whose type lacks one of its settings.`,
  displaced: (names) => `It takes the place of the policy ${names}, none of whose settings stay.`,
  successors: (names) => `The policy ${names} takes over.`,
};
const LOSSES = {
  trimmed: (names, { messages }) =>
    `Stricter limits may drop some of the ${counted(messages)} in ${names}.`,
  expiring: (names) => `Left unused, ${names} will be deleted with any messages.`,
  no_dead_letters: (names) => `Dead letters of ${names} will be dropped from now on.`,
  unfederated: (names) => `Federation changes for ${names}. ${FEDERATION_LOSS}`,
};

export function reach({ queues, exchanges }) {
  const some = (names, noun) =>
    counted(names.count, noun) + (names.count ? ` (${listed(names)})` : "");
  return `It matches ${some(queues, "queue")} and ${some(exchanges, "exchange")}.`;
}

const sentences = (wordings, found) =>
  Object.entries(wordings)
    .filter(([effect]) => found?.[effect].count)
    .map(([effect, words]) => words(listed(found[effect]), found));

// Gives what to show, and whether the change may be sent.
export function effectsOf(body) {
  const target = path`page/policies/${here.vhost}/effects`;
  const feed = follow(target, { body });
  const consent = remember(["consent", body], () => ({ isGiven: false }));
  const losses = sentences(LOSSES, feed.data);
  const describe = (found) => [
    note(reach(found)),
    sentences(REMARKS, found).map((text) => note(text)),
    losses.map((text) => warning(text)),
    losses.length > 0 && checkbox("Go ahead all the same", consent, "isGiven"),
  ];
  return {
    shown: live(target, { body }, describe),
    isReady: feed.isCurrent && Boolean(feed.data) && (!losses.length || consent.isGiven),
  };
}
