// A live list of messages, of which some can be chosen: by a search, or by ticking them.

import { changed, go, here, replace } from "../base/address.js";
import { h } from "../base/dom.js";
import { remember } from "../base/memory.js";
import { counted, timeOfDay, visible } from "../base/text.js";
import { button, live, note } from "./basics.js";
import { checkbox, field, row } from "./fields.js";
import { BODY_IN_LIST, messageCard } from "./message.js";
import { pageIn, pager } from "./table.js";

const PAGE_SIZE = 20;
const REASONS = ["rejected", "expired", "maxlen", "delivery_limit", "no_route"];
const CRITERIA = {
  id: "Id",
  text: "Text in the body",
  routing_key: "Routing key",
  queue: "Queue",
  reason: "Cause of death",
};

export function searchField(label, word, attributes) {
  const onchange = (value) => replace(changed({ [word]: value, page: null }));
  return field(label, { ...here.query }, word, { ...attributes, onchange });
}

function searchFields(criteria) {
  const options = (word) => word === "reason" && [["", "any"], ...REASONS];
  return [
    criteria.map((word) => searchField(CRITERIA[word], word, { options: options(word) })),
    searchField("Header", "header"),
    here.query.header && searchField("Its value", "value"),
  ];
}

// What the search asks for: for a POST, for a GET, and in words.
function searchIn(criteria) {
  const { header, value } = here.query;
  const given = criteria.filter((word) => here.query[word]);
  const parts = Object.fromEntries(given.map((word) => [word, here.query[word]]));
  const words = given.map((word) => `${CRITERIA[word].toLowerCase()} ${visible(parts[word])}`);
  if (!header || !value) return { body: parts, query: parts, words };
  return {
    body: { ...parts, headers: { [header]: value } },
    query: { ...parts, [`header.${header}`]: value },
    words: [...words, `header ${visible(header)} = ${visible(value)}`],
  };
}

// What the buttons above the list act on. It is fixed when one is pressed.
function choiceOf(search, ticked) {
  if (ticked.length)
    return {
      parameters: { handles: ticked, count: ticked.length },
      isTicked: true,
      label: `${ticked.length} ticked`,
      words: `the ${counted(ticked.length)} that you ticked`,
    };
  const isAll = !search.words.length;
  return {
    parameters: search.body,
    isAll,
    label: isAll ? "all" : "all that match",
    words: isAll ? "every message" : `every message with ${search.words.join(" and ")}`,
  };
}

// `list` gives messages for a query. `lead` has more fields. `buttons` describes what can be done
// with a choice, and `actions` with one message. `isEmpty` is the caller's fresher news.
export function chooser({ slot, list, criteria, lead, buttons, actions, empty, isEmpty }) {
  criteria ??= ["id", "text", "routing_key", "reason"];
  const [search, page] = [searchIn(criteria), pageIn(here.query.page)];
  const question = [slot, search.query, page];
  const state = remember(["chooser", slot, search.query], () => ({
    ticked: new Set(),
    isHeld: false,
  }));
  const range = { offset: (page - 1) * PAGE_SIZE, count: PAGE_SIZE + 1, truncate: BODY_IN_LIST };
  const load = (options) => list({ ...search.query, ...range }, options);

  async function fetch({ handle, ...message }, truncate, options) {
    return handle ? (await list({ handles: handle, count: 1, truncate }, options))[0] : message;
  }

  const tick = ({ handle, position }) =>
    h("input", {
      type: "checkbox",
      "aria-label": position == null ? "Tick this message" : `Tick message ${position + 1}`,
      checked: state.ticked.has(handle),
      oninput: (event) => state.ticked[event.target.checked ? "add" : "delete"](handle),
    });

  function describe(found, feed) {
    const messages = isEmpty ? [] : found.slice(0, PAGE_SIZE);
    if (!messages.length && page > 1) replace(changed({ page: null }));
    // A tick outlives its message, or "2 ticked" would turn into "all" under the pointer.
    const ticked = [...state.ticked];
    const untick = () => state.ticked.clear();
    const left = ticked.filter((handle) => !messages.some((each) => each.handle === handle));
    const isOld = state.isHeld || Date.now() - feed.heard > 5000;
    return [
      h(
        "div.toolbar.pinned",
        (messages.length > 0 || ticked.length > 0) &&
          buttons?.({ ...choiceOf(search, ticked), untick }),
        ticked.length > 0 && button("Untick", untick),
        left.length > 0 && note(`${left.length} of them not on this page, or gone.`),
        h("span.spacer"),
        isOld && note(`As at ${timeOfDay(feed.heard)}`),
        checkbox("Hold the list still", state, "isHeld"),
      ),
      messages.map((each, index) =>
        messageCard(each, index, { fetch, lead: buttons && tick, actions }),
      ),
      !messages.length && note(search.words.length ? "No message matches." : empty),
      pager(page, isEmpty || found.length <= PAGE_SIZE, `Page ${page}`, (to) =>
        go(changed({ page: to })),
      ),
    ];
  }

  return [
    h("search", row(lead, searchFields(criteria))),
    here.query.header && !here.query.value
      ? note("Give the header's value too.")
      : live("messages", { slot: question, load, isHeld: state.isHeld }, describe),
  ];
}
