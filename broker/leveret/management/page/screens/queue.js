// One queue.

import { address, here, replace } from "../base/address.js";
import { path, remove } from "../base/api.js";
import { h } from "../base/dom.js";
import { counted, size } from "../base/text.js";
import {
  card,
  dangerButton,
  exchangeLink,
  facts,
  figures,
  heading,
  inVhost,
  link,
  live,
  named,
  noSuch,
  queueLink,
  strong,
  tabs,
  warning,
} from "../parts/basics.js";
import { trafficCharts } from "../parts/chart.js";
import { confirm } from "../parts/dialog.js";
import { done } from "../parts/form.js";
import { pairs } from "../parts/values.js";
import { backlog } from "./backlog.js";
import { bindingsTo } from "./bindings.js";
import { consumerTable } from "./connections.js";
import { policyLink } from "./policies.js";
import { publishToQueue } from "./publish.js";
import { features } from "./queues.js";
import { topologyLink } from "./topology/screen.js";

const about = ({ vhost, name }) => path`page/queues/${vhost}/${name}`;

function purge({ vhost, name }) {
  confirm("Purge this queue?", "Purge", {
    about: about({ vhost, name }),
    question: ({ messages_ready: ready, messages_unacknowledged: unacked }) => [
      h("p", "The queue ", strong(name), inVhost(), " loses all its ready messages for good."),
      h("p", "It now has ", h("b", counted(ready, "ready message")), "."),
      h("p", `Its ${counted(unacked, "unacked message")} will stay, and may come back to it.`),
    ],
    async act() {
      await remove(path`queues/${vhost}/${name}/contents`);
      return done(["Purged ", strong(name), "."]);
    },
  });
}

function deleteQueue({ vhost, name }) {
  confirm("Delete this queue?", "Delete", {
    about: about({ vhost, name }),
    question: (queue) => [
      h("p", "The queue ", strong(name), inVhost(), " is deleted for good, with:"),
      h(
        "ul",
        h("li", h("b", counted(queue.messages_ready, "ready message"))),
        h("li", h("b", counted(queue.messages_unacknowledged, "unacked message"))),
        queue.messages_dlx > 0 && h("li", h("b", counted(queue.messages_dlx, "dead letter"))),
        h("li", `its bindings, and ${counted(queue.consumers, "consumer")}`),
      ),
    ],
    async act() {
      await remove(path`queues/${vhost}/${name}`);
      replace(address("queues", undefined, {}, vhost));
      return done(["Deleted the queue ", strong(name), "."]);
    },
  });
}

function deadLetters({ exchange, key, exists }) {
  if (exchange === "" && key !== null) return ["to the queue ", queueLink(key)];
  return [
    "to ",
    exchangeLink(exchange),
    key !== null && [" with the key ", strong(key)],
    !exists && warning("That exchange does not exist, so they are dropped."),
  ];
}

function settings(queue) {
  const { "x-queue-type": _, ...declared } = queue.arguments;
  const orNone = (content) => (content.length ? content : "none");
  const dropped = address("undelivered", undefined, { queue: queue.name });
  return card(
    "Settings",
    facts({
      Type: features(queue),
      Arguments: orNone(pairs(declared)),
      Policy: queue.policy ? policyLink(queue.policy) : "none",
      "Operator policy": queue.operator_policy ? policyLink(queue.operator_policy, true) : "none",
      "From policies": orNone(pairs(queue.effective_policy_definition)),
      "Dead letters":
        queue.type !== "stream" &&
        (queue.dead_letters ? deadLetters(queue.dead_letters) : link("are dropped", dropped)),
      Node: named(queue.node),
      Neighbours: topologyLink("queue", queue.name),
    }),
    queue.warnings.map((text) => warning(`Note that ${text}.`)),
  );
}

export function queueScreen({ me, standing }) {
  const absent = noSuch("queue");
  return live(about(here), { absent }, (queue) => [
    heading(
      named(queue.name),
      queue.may.read &&
        queue.type !== "stream" &&
        !queue.exclusive &&
        dangerButton("Purge", () => purge(queue)),
      queue.may.configure && dangerButton("Delete", () => deleteQueue(queue)),
    ),
    figures({
      ready: queue.messages_ready,
      unacked: queue.messages_unacknowledged,
      consumers: queue.consumers,
      size: size(queue.message_bytes),
      "on disk only": queue.messages_paged_out,
    }),
    tabs({
      Summary: () => [trafficCharts(queue), settings(queue)],
      Messages: queue.may.read && (() => backlog(queue, standing)),
      Consumers: () => card(null, consumerTable(`${about(queue)}/consumers`, me)),
      Bindings: () => bindingsTo("queue", queue, standing),
      Publish: standing.may_write_to_queues && (() => publishToQueue(queue.name)),
    }),
  ]);
}
