import { here } from "../base/address.js";
import { exchangePart, path, post } from "../base/api.js";
import { h } from "../base/dom.js";
import { valueOf } from "../base/exact.js";
import { card, inVhost, note, strong, traceLink, warning } from "../parts/basics.js";
import { field, row } from "../parts/fields.js";
import { done, form } from "../parts/form.js";
import { fromRows, pairsEditor } from "../parts/pairs.js";
import { whyButton } from "./explain.js";

const PROPERTIES = {
  message_id: {},
  correlation_id: {},
  content_type: {},
  content_encoding: {},
  reply_to: {},
  type: {},
  app_id: {},
  user_id: { hint: "It must be your own name." },
  priority: { type: "number", min: 0, max: 255 },
  expiration: { inputmode: "numeric", hint: "In milliseconds." },
  timestamp: { hint: "A date, or seconds since 1970." },
};

function propertiesOf({ properties, delivery_mode, headers }) {
  const given = Object.fromEntries(Object.entries(properties).filter(([, text]) => text));
  if (given.timestamp && !/^\d+$/.test(given.timestamp))
    given.timestamp = valueOf("time", given.timestamp, "timestamp").split(":")[1];
  const table = fromRows(headers);
  return { ...given, delivery_mode, headers: Object.keys(table).length ? table : null };
}

// With a `fixedKey`, the form has no field for it.
function publishForm(exchange, fixedKey) {
  const fields = (values) => [
    row(
      fixedKey === undefined && field("Routing key", values, "routing_key"),
      field("Delivery mode", values, "delivery_mode", {
        options: [
          ["2", "persistent"],
          ["1", "transient"],
        ],
      }),
      field("The body is", values, "payload_encoding", { options: [["string", "text"], "base64"] }),
    ),
    field("Body", values, "payload", { lines: 5 }),
    pairsEditor("Headers", "header", values.headers),
    h(
      "details",
      h("summary", "Properties"),
      row(
        Object.entries(PROPERTIES).map(([name, how]) => field(name, values.properties, name, how)),
      ),
    ),
  ];
  async function submit(values) {
    const { payload = "", payload_encoding } = values;
    const [routing_key, properties] = [fixedKey ?? values.routing_key ?? "", propertiesOf(values)];
    const target = path`exchanges/${here.vhost}/${exchangePart(exchange)}/publish`;
    const { routed } = await post(target, { routing_key, properties, payload, payload_encoding });
    const id = properties.message_id ?? properties.correlation_id;
    return routed
      ? done([
          payload ? "Published." : "Published, with an empty body.",
          id && [" Trace ", traceLink(id)],
        ])
      : warning(
          "Published, but no queue took it. ",
          whyButton({ exchange, routing_key, properties }),
        );
  }
  const initial = () => ({
    delivery_mode: "2",
    payload_encoding: "string",
    headers: [],
    properties: {},
  });
  // Enter in the first field would publish before the body is typed.
  return form("Publish", { initial, fields, submit, takesEnter: false, canRepeat: true });
}

export const publishToExchange = (name) => card(null, publishForm(name));

export const publishToQueue = (name) =>
  card(
    null,
    note("It goes straight to the queue ", strong(name), inVhost(), "."),
    publishForm("", name),
  );
