// Calls the API as the one who is logged in, in the dialect of management/dialect.py.

import { login } from "./login.js";
import { renew, whyRefused } from "./provider.js";
import { send } from "./wire.js";

export { Outage } from "./wire.js";

const SHUT_OUT = /^(Not_Authorized|Not management user|User can only log in via localhost)$/;
const CHANGED = "Your login has ended: the password or the tags were changed, or the user removed.";

function escapeName(name) {
  const bytes = (text) =>
    text.isWellFormed() ? [...new TextEncoder().encode(text)] : [text.charCodeAt(0) & 0xff];
  const escape = (byte) => `~${byte.toString(16).padStart(2, "0")}`;
  return `_${name.replace(/[^\w.-]/gu, (letter) => bytes(letter).map(escape).join(""))}`;
}

export const path = (words, ...names) => String.raw({ raw: words }, ...names.map(escapeName));

function endLogin({ reason, message }) {
  const grant = login.grant.get();
  if (!grant) login.end(CHANGED);
  else
    login.end(reason === "Not_Authorized" ? whyRefused(grant) : `Your login has ended. ${message}`);
}

// A `header` among the options is a login that is only being tried.
export async function request(method, target, options = {}, mayRenew = true) {
  const header = login.header();
  try {
    return await send(method, target, { header, ...options });
  } catch (error) {
    if (!SHUT_OUT.test(error.reason) || "header" in options || login.isChanging) throw error;
    // A token runs out while a laptop sleeps. Nothing was done, so the request can be repeated.
    if (mayRenew && login.grant.get()) {
      if (header === login.header()) await renew();
      if (login.grant.get() && header !== login.header())
        return request(method, target, options, false);
    }
    if (login.exists() && header === login.header()) endLogin(error);
    throw error;
  }
}

export const get = async (target, options) => (await request("GET", target, options)).answer;
export const post = async (target, body, options) =>
  (await request("POST", target, { ...options, body })).answer;
export const put = (target, body) => request("PUT", target, { body });
export const remove = (target) => request("DELETE", target);

// What a form has `seen` is nothing if it adds. It must not undo what someone else has done since.
export function requireUnchanged(current, seen, what = "one of that name") {
  if (JSON.stringify(current) === JSON.stringify(seen)) return;
  if (!seen) throw new Error(`The broker already has ${what}.`);
  if (!current) throw new Error("It has been removed meanwhile.");
  throw new Error("Someone has changed it meanwhile. Cancel, and edit it again.");
}

// A PUT alone would make or replace, whichever was meant.
export async function save(target, body, seen) {
  const current = await get(target).catch((error) => {
    if (error.status !== 404) throw new Error(error.message);
  });
  requireUnchanged(current, seen);
  return put(target, body);
}

export const exchangePart = (name) => name || "amq.default";
