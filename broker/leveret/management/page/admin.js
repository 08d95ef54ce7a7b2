import { get, send } from "./api.js";
import { live } from "./live.js";
import {
  card,
  dangerous,
  field,
  form,
  heading,
  number,
  pagedTable,
  pairs,
  parseObject,
  table,
  tags,
} from "./widgets.js";

const ACTIONS = ["configure", "write", "read"];
const TARGETS = ["queues", "exchanges", "all", "classic_queues", "quorum_queues", "streams"];

const removal = (path, name = (row) => row.name) => ({
  title: "",
  numeric: true,
  show: (row) =>
    dangerous("Remove", `Remove ${name(row)}?`, () => send("DELETE", [...path, name(row)])),
});

export function users({ vhost }) {
  const account = [
    field("Name", "name", { required: true }),
    field("Password", "password", {
      type: "password",
      autocomplete: "new-password",
      placeholder: "unchanged",
    }),
    field("Tag", "tags", {
      options: ["", "management", "policymaker", "monitoring", "administrator"],
    }),
  ];
  const grant = [
    field("User", "user", { required: true }),
    ACTIONS.map((action) => field(action, action, { value: ".*" })),
  ];
  return [
    heading("Users"),
    card(
      null,
      pagedTable(
        ["users"],
        [
          { title: "Name", show: (row) => row.name },
          { title: "Tags", show: (row) => tags(row.tags) },
          removal(["users"]),
        ],
      ),
      form(account, {
        "Save user": ({ name, password, tags }) =>
          send("PUT", ["users", name], { password: password || null, tags }),
      }),
    ),
    card(
      `Permissions in ${vhost}`,
      live(
        () => get(["vhosts", vhost, "permissions"]),
        (rows) =>
          table(rows, [
            { title: "User", show: (row) => row.user },
            ...ACTIONS.map((action) => ({ title: action, show: (row) => row[action] })),
            removal(["permissions", vhost], (row) => row.user),
          ]),
      ),
      form(grant, {
        "Set permissions": ({ user, ...patterns }) =>
          send("PUT", ["permissions", vhost, user], patterns),
      }),
    ),
    card(
      "Virtual hosts",
      pagedTable(
        ["vhosts"],
        [
          { title: "Name", show: (row) => row.name },
          { title: "Node", show: (row) => tags(Object.keys(row.cluster_state)) },
          { title: "Messages", numeric: true, show: (row) => number(row.messages) },
          removal(["vhosts"]),
        ],
        { filter: false },
      ),
      form(field("Name", "name", { required: true }), {
        "Add vhost": ({ name }) => send("PUT", ["vhosts", name], {}).then(() => location.reload()),
      }),
    ),
  ];
}

export function policies({ vhost }) {
  const section = (title, kind) =>
    card(
      title,
      pagedTable(
        [kind, vhost],
        [
          { title: "Name", show: (row) => row.name },
          { title: "Pattern", show: (row) => row.pattern },
          { title: "Applies to", show: (row) => row["apply-to"] },
          { title: "Definition", show: (row) => pairs(row.definition) },
          { title: "Priority", numeric: true, show: (row) => row.priority },
          removal([kind, vhost]),
        ],
        { filter: false },
      ),
      form(
        [
          field("Name", "name", { required: true }),
          field("Pattern", "pattern", { value: ".*" }),
          field("Applies to", "apply-to", { options: TARGETS }),
          field("Priority", "priority", { type: "number", value: 0 }),
          field("Definition (JSON)", "definition", { placeholder: '{"max-length": 1000}' }),
        ],
        {
          Save: ({ name, definition, ...rest }) =>
            send("PUT", [kind, vhost, name], {
              ...rest,
              definition: parseObject(definition, "The definition"),
            }),
        },
      ),
    );
  return [
    heading("Policies"),
    section("User policies", "policies"),
    section("Operator policies", "operator-policies"),
  ];
}
