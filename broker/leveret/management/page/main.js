// Logs in, and shows the view that the address names.

import { policies, users } from "./admin.js";
import { get, login } from "./api.js";
import { connections } from "./clients.js";
import { html, put } from "./dom.js";
import { exchangeList, exchangePage } from "./exchanges.js";
import { forgetUpdates } from "./live.js";
import { overview } from "./overview.js";
import { queueList, queuePage } from "./queues.js";
import { redis } from "./redis.js";
import { topology } from "./topology.js";
import { address, card, field, form } from "./widgets.js";

const VIEWS = {
  overview: { list: overview },
  queues: { list: queueList, one: queuePage },
  exchanges: { list: exchangeList, one: exchangePage },
  topology: { list: topology },
  redis: { list: redis },
  connections: { list: connections },
  policies: { list: policies },
  users: { list: users, administrators: true },
};
const VHOST_KEY = "leveret-vhost";

const brand = () =>
  html("div", { class: "brand" }, html("img", { src: "page/icon.svg", alt: "" }), "Leveret");

function showLogin() {
  const fields = [
    field("User", "name", { required: true, autocomplete: "username", autofocus: true }),
    field("Password", "password", { type: "password", autocomplete: "current-password" }),
  ];
  async function enter({ name, password }) {
    login.set(name, password);
    await get(["whoami"]).catch((error) => {
      login.forget();
      throw error.message === "Not_Authorized" ? new Error("Wrong user or password.") : error;
    });
    show();
  }
  put(
    document.body,
    html("div", { class: "login" }, card(null, brand(), form(fields, { "Log in": enter }))),
  );
}

let sessionEnd;

function leave() {
  login.forget();
  show();
}

function leaveAfter(minutes) {
  clearTimeout(sessionEnd);
  // A longer delay would overflow, and fire at once.
  const delay = Math.min(minutes * 60_000 - login.age(), 2 ** 31 - 1);
  if (minutes) sessionEnd = setTimeout(leave, delay);
}

function navigation(user, section, vhosts, { vhost, administers }) {
  const entry = ([name, view]) =>
    (administers || !view.administrators) &&
    html("a", { href: address(name), "aria-current": name === section && "page" }, name);
  function onchange(event) {
    sessionStorage.setItem(VHOST_KEY, event.target.value);
    history.pushState(null, "", address(section));
    show();
  }
  const options = vhosts.map((name) =>
    html("option", { value: name, selected: name === vhost }, name),
  );
  return html(
    "nav",
    {},
    brand(),
    html("label", {}, html("span", {}, "Virtual host"), html("select", { onchange }, options)),
    Object.entries(VIEWS).map(entry),
    html("footer", {}, user.name, html("button", { onclick: leave }, "Log out")),
  );
}

async function show() {
  const asked = location.hash;
  const answers =
    login.exists() &&
    (await Promise.all([get(["whoami"]), get(["vhosts"], { columns: "name" })]).catch(() => null));
  if (asked !== location.hash) return;
  forgetUpdates();
  if (!answers) return showLogin();
  const [user, vhosts] = [answers[0], answers[1].map(({ name }) => name)];
  leaveAfter(user.login_session_timeout);
  const [wanted, ...parts] = asked.slice(2).split("/").map(decodeURIComponent);
  const section = Object.hasOwn(VIEWS, wanted) ? wanted : "overview";
  const context = {
    vhost:
      [parts[0], sessionStorage.getItem(VHOST_KEY), ...vhosts].find((name) =>
        vhosts.includes(name),
      ) ?? "/",
    administers: user.tags.includes("administrator"),
    monitors: user.tags.some((tag) => ["administrator", "monitoring"].includes(tag)),
  };
  const view = (parts.length === 2 && VIEWS[section].one) || VIEWS[section].list;
  put(
    document.body,
    navigation(user, section, vhosts, context),
    html("main", {}, view(context, ...parts)),
  );
}

addEventListener("hashchange", show);
show();
