import { address } from "../base/address.js";
import { path, remove, save } from "../base/api.js";
import { h } from "../base/dom.js";
import { counted } from "../base/text.js";
import { button, card, dangerButton, heading, link, named, strong, tags } from "../parts/basics.js";
import { confirm, dialogForm, openDialog } from "../parts/dialog.js";
import { field, row } from "../parts/fields.js";
import { done } from "../parts/form.js";
import { actionColumn, countColumn, pagedTable, rateColumn } from "../parts/table.js";

const vhostLink = (name) => link(named(name), address("overview", undefined, {}, name));

const addForm = () =>
  dialogForm("Add virtual host", {
    fields: (values) =>
      row(
        field("Name", values, "name", { required: true }),
        field("Description", values, "description"),
        field("Default type of queue", values, "type", {
          options: [["", "the broker's"], "classic", "quorum", "stream"],
        }),
      ),
    async submit({ name, description, type }) {
      const body = { description, default_queue_type: type || undefined };
      const reply = await save(path`vhosts/${name}`, body);
      return done(["Added ", vhostLink(name), ", with all permissions for you."], reply);
    },
  });

function deleteVhost(name) {
  confirm("Delete this virtual host?", "Delete", {
    about: path`page/vhosts/${name}`,
    question: (vhost) => [
      h("p", "The virtual host ", strong(name), " is deleted for good, with:"),
      h(
        "ul",
        h("li", h("b", counted(vhost.messages_ready, "ready message"))),
        h("li", h("b", counted(vhost.messages_unacknowledged, "unacked message"))),
        vhost.delayed > 0 && h("li", h("b", counted(vhost.delayed, "delayed message"))),
        h("li", `${counted(vhost.queues, "queue")} and ${counted(vhost.redis_keys, "Redis key")}`),
        h("li", `its policies and permissions, and ${counted(vhost.connections, "connection")}`),
      ),
    ],
    async act() {
      await remove(path`vhosts/${name}`);
      return done(["Deleted the virtual host ", strong(name), "."]);
    },
  });
}

export function vhosts({ me }) {
  const administers = me.levels.includes("administrator");
  const layout = [
    { title: "Name", sort: "name", show: (row) => vhostLink(row.name) },
    countColumn("Ready", "messages_ready"),
    countColumn("Unacked", "messages_unacknowledged"),
    rateColumn("Published", "message_stats.publish_details"),
    rateColumn("Delivered", "message_stats.deliver_get_details"),
    { title: "Node", show: (row) => tags(Object.keys(row.cluster_state)) },
    administers &&
      actionColumn((row) =>
        row.protected_from_deletion
          ? tags("protected")
          : dangerButton("Delete", () => deleteVhost(row.name)),
      ),
  ];
  const add = () => openDialog("Add a virtual host", addForm);
  return [
    heading("Virtual hosts", administers && button("Add a virtual host", add)),
    card(null, pagedTable("vhosts", layout, { filter: "Filter by name" })),
  ];
}
