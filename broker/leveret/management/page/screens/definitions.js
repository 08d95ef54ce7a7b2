// Export and import. The file passes through as it is, and only the broker reads it.

import { here } from "../base/address.js";
import { path, post, request } from "../base/api.js";
import { h } from "../base/dom.js";
import { listed, number, visible } from "../base/text.js";
import {
  card,
  columns,
  download,
  facts,
  heading,
  inVhost,
  note,
  warning,
} from "../parts/basics.js";
import { confirm } from "../parts/dialog.js";
import { field } from "../parts/fields.js";
import { done, form } from "../parts/form.js";

const LARGE = { seconds: 300 };

const some = (names) => listed({ count: names.length, first: names.slice(0, 20) });

function exportForm() {
  const options = [["", "Everything"]];
  if (here.vhost !== undefined) options.push(["one", `The virtual host ${visible(here.vhost)}`]);
  return form("Export", {
    isHarmless: true,
    fields: (values) => field("What", values, "scope", { options }),
    async submit({ scope }) {
      const target = scope ? path`definitions/${here.vhost}` : "definitions";
      const name = `definitions${scope ? `-${here.vhost.replace(/\W/g, "_")}` : ""}.json`;
      download(name, (await request("GET", target, LARGE)).text);
      return done(`Exported ${name}.`);
    },
  });
}

function askToImport(file, { counts, vhosts, replaced_users }) {
  const target = vhosts ? "definitions" : path`definitions/${here.vhost ?? "/"}`;
  const inWords = ([section, count]) => [section.replace("_", " "), number(count)];
  confirm("Import these definitions?", "Import", {
    question: () => [
      h(
        "p",
        `${visible(file.name)} is imported`,
        vhosts
          ? vhosts.length > 0 && [" into the virtual hosts ", h("b", some(vhosts))]
          : inVhost(),
        ". It holds:",
      ),
      facts(Object.fromEntries(Object.entries(counts).map(inWords))),
      replaced_users.length > 0 &&
        warning(`It replaces the passwords and tags of ${some(replaced_users)}.`),
      counts.policies && warning("Its policies apply at once, and their limits may drop messages."),
      h(
        "p",
        "Permissions and policies of the same names are replaced. Queues and exchanges are kept.",
      ),
    ],
    async act() {
      const reply = await request("POST", target, { body: file, ...LARGE });
      return done(`Imported ${visible(file.name)}.`, reply);
    },
  });
}

function importForm() {
  const chooser = (values) =>
    h("input", {
      type: "file",
      required: true,
      oninput: (event) => (values.file = event.target.files[0]),
      after: (input) => values.file || (input.value = ""),
    });
  return form("Check and import", {
    isHarmless: true,
    fields: (values) => h("div.field", h("label", h("span", "File"), chooser(values))),
    async submit(values) {
      // A copy, so that what is imported is what was checked.
      const file = new File([await values.file.arrayBuffer()], values.file.name);
      askToImport(file, await post("page/definitions", file, LARGE));
    },
  });
}

export const definitions = () => [
  heading("Definitions"),
  columns(
    card(
      "Export",
      note(
        "Topology, policies and users in RabbitMQ's format, with password hashes and no messages.",
      ),
      exportForm(),
    ),
    card(
      "Import",
      note("A file that names no virtual host goes into the one in the menu. You are asked first."),
      importForm(),
    ),
  ),
];
