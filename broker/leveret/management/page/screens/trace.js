// What became of a message, as a timeline.

import { here } from "../base/address.js";
import { h } from "../base/dom.js";
import { duration, visible } from "../base/text.js";
import {
  card,
  connectionLink,
  heading,
  live,
  moment,
  note,
  placeLink,
  tags,
  toolbar,
} from "../parts/basics.js";
import { searchBox } from "../parts/table.js";

const ENDINGS = /^(acked|consumed|handed_over)$/;
const MISHAPS =
  /^(refused|unroutable|rejected|expired|maxlen|delivery_limit|dropped|removed|purged|deleted)$/;

function links({ vhost, queue, exchange, connection, connection_name }) {
  return h(
    "small",
    vhost !== here.vhost && tags(`virtual host ${visible(vhost)}`),
    placeLink(queue === undefined ? "exchange" : "queue", queue ?? exchange, vhost),
    connection?.includes(" -> ") && [" · ", connectionLink(connection, connection_name, vhost)],
  );
}

function step(event, index, events) {
  const gap = index && new Date(event.time) - new Date(events[index - 1].time);
  const tone = ENDINGS.test(event.event) ? "ending" : MISHAPS.test(event.event) && "mishap";
  return h(
    "li",
    { class: tone },
    h("div.when", moment(event.time), gap > 0 && h("small", `+${duration(gap)}`)),
    h("div.what", h("p", event.text), links(event)),
  );
}

const story = ({ events, now, notes, since }) => [
  card(
    "Where it is now",
    now.map((spot) => h("div.what", h("p", spot.text), links(spot))),
    !now.length && note("In no queue that you may read."),
  ),
  card(
    "What happened",
    events.length
      ? h("ol.timeline", events.map(step))
      : note("The history has nothing on this id."),
    notes.map((text) => note(text)),
    since && note("The history reaches back to ", moment(since), "."),
  ),
];

export function trace() {
  const id = here.query.id?.trim();
  return [
    heading("Trace"),
    toolbar(searchBox("Message id", "id")),
    id
      ? live("trace", { query: { id }, seconds: 4 }, (answer, feed) =>
          h("div.stack", { "aria-busy": String(!feed.isCurrent) }, story(answer)),
        )
      : note("Give a message_id, a correlation_id, a header id or task_id, or a traceparent."),
  ];
}
