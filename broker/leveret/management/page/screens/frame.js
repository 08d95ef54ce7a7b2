// The menu, the banner, and the screen that the address names.

import { address, go, here, replace } from "../base/address.js";
import { path } from "../base/api.js";
import { h } from "../base/dom.js";
import { follow, noticeRecovery, PULSE, trouble } from "../base/feeds.js";
import { login } from "../base/login.js";
import { remember, within } from "../base/memory.js";
import { counted, duration, timeOfDay, visible } from "../base/text.js";
import { button, failure, heading, link, live, named, note, warning } from "../parts/basics.js";
import { dialog, isDialogOpen, noticeBar } from "../parts/dialog.js";
import { control } from "../parts/fields.js";
import { connectionList, connectionScreen } from "./connections.js";
import { definitions } from "./definitions.js";
import { exchangeList, exchangeScreen } from "./exchanges.js";
import { links } from "./links.js";
import { brand } from "./login.js";
import { overview } from "./overview.js";
import { policies } from "./policies.js";
import { queueScreen } from "./queue.js";
import { queueList } from "./queues.js";
import { redis } from "./redis.js";
import { topology } from "./topology/screen.js";
import { trace } from "./trace.js";
import { undelivered } from "./undelivered.js";
import { users } from "./users.js";
import { vhosts } from "./vhosts.js";

// A section `isGlobal` if it needs no vhost. It may need a user of one of some `levels`.
const SECTIONS = {
  overview: { title: "Overview", list: overview },
  queues: { title: "Queues", list: queueList, one: queueScreen },
  exchanges: { title: "Exchanges", list: exchangeList, one: exchangeScreen },
  topology: { title: "Topology", list: topology },
  undelivered: { title: "Undelivered", list: undelivered },
  connections: { title: "Connections", list: connectionList, one: connectionScreen },
  links: { title: "Links", list: links, levels: ["policymaker", "monitor"] },
  redis: { title: "Redis", list: redis },
  policies: { title: "Policies", list: policies },
  users: { title: "Users", list: users, isGlobal: true, levels: ["administrator"] },
  vhosts: { title: "Virtual hosts", list: vhosts, isGlobal: true },
  definitions: {
    title: "Definitions",
    list: definitions,
    isGlobal: true,
    levels: ["administrator"],
  },
  trace: { title: "Trace", list: trace, isGlobal: true, isUnlisted: true },
};

const allows = (me, { levels }) => !levels || levels.some((each) => me?.levels.includes(each));

function banner() {
  const found = trouble();
  if (!found) return null;
  const { isDown, since, reason } = found;
  const age = since && `${timeOfDay(since)}, ${duration(Math.round(Date.now() - since))} ago`;
  return h(
    "div.banner",
    h("b", { role: "alert" }, reason),
    since && ` ${isDown ? "The" : "Some"} figures are stale since ${age}.`,
    " The page keeps trying.",
  );
}

function traceBox() {
  const values = remember("trace box", () => ({}));
  function onsubmit(event) {
    event.preventDefault();
    if (values.id?.trim()) go(address("trace", undefined, { id: values.id.trim() }));
    values.id = "";
  }
  const label = "Trace a message id";
  return h(
    "form.trace",
    { role: "search", onsubmit },
    control(values, "id", { type: "search", placeholder: "Trace an id", "aria-label": label }),
  );
}

function picker(names) {
  // The one in the address stays even if it is gone: falling back would act on another unasked.
  const all = [...new Set([...names, here.vhost])].filter((name) => name !== undefined);
  const select = control({ vhost: here.vhost }, "vhost", {
    options: all.map((name) => [name, visible(name)]),
    onchange: (name) =>
      go(address(here.section, undefined, here.name ? {} : { tab: here.query.tab }, name)),
  });
  return h("label.picker", h("span", "Virtual host"), select);
}

function menu(me, names) {
  const entry = ([name, section]) =>
    !section.isUnlisted &&
    allows(me, section) &&
    h("a", { href: address(name), "aria-current": name === here.section && "page" }, section.title);
  return h(
    "aside",
    button("Skip to the content", () => document.querySelector("main").focus(), { class: "skip" }),
    brand(),
    picker(names),
    traceBox(),
    h("nav", { "aria-label": "Sections" }, Object.entries(SECTIONS).map(entry)),
    h("footer", me && named(me.name), button("Log out", login.logOut)),
  );
}

function inVhost(section, me) {
  const absent = `There is no virtual host ${visible(here.vhost)}. Choose one in the menu.`;
  const show = (here.name && section.one) || section.list;
  return live(path`page/standing/${here.vhost}`, { absent }, (standing) => [
    standing.alarms.map((reason) => failure(`Publishers are blocked: ${reason}.`)),
    !standing.may_enter &&
      warning(
        "You have no permissions in this virtual host, so much is closed to you. ",
        me.levels.includes("administrator") &&
          me.has_internal_rights &&
          link("Grant some.", address("users", undefined, { tab: "permissions" })),
      ),
    show({ me, standing }),
  ]);
}

function content(me, names) {
  const section = Object.hasOwn(SECTIONS, here.section) && SECTIONS[here.section];
  const title = [here.name, section.title, here.vhost, "Leveret"];
  document.title = title.filter(Boolean).join(" · ");
  if (!section) return [heading("No such page"), note("Choose one in the menu.")];
  if (!me || (here.vhost === undefined && !names)) return note("Waiting for the broker…");
  if (!allows(me, section)) return failure("Your user has no tag that allows this.");
  if (section.isGlobal) return section.list({ me });
  return here.vhost === undefined
    ? warning("You have no permissions in any virtual host.")
    : inVhost(section, me);
}

export function frame() {
  const me = follow(PULSE).data;
  const listing = follow("vhosts", { query: { columns: "name" }, slot: "menu", seconds: 10 });
  const names = listing.data?.map(({ name }) => name);
  if (here.vhost === undefined && names?.length)
    replace(address(here.section, undefined, here.query, names.includes("/") ? "/" : names[0]));
  if (me?.session_minutes && login.minutes() >= me.session_minutes)
    login.end(`Your login has ended, as each does after ${counted(me.session_minutes, "minute")}.`);
  noticeRecovery();
  const screen = address(here.section, here.name);
  const shown = within(screen, () => content(me, names));
  const question = dialog(banner);
  const stale = banner();
  return h(
    "div.frame",
    { class: stale && "stale" },
    menu(me, names ?? []),
    h(
      "div.side",
      !isDialogOpen() && stale,
      h("main", { tabindex: -1 }, h("div.stack", { key: screen }, shown)),
    ),
    question,
    noticeBar(),
  );
}
