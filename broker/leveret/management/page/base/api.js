// Calls the API, in the dialect of management/dialect.py. Every failure comes out in plain words.

import { parse } from "./exact.js";
import { login } from "./login.js";

const READ_SECONDS = 20;
const WRITE_SECONDS = 40; // The broker itself gives up on its store after 30.
const SHUT_OUT = /^(Not_Authorized|Not management user|User can only log in via localhost)$/;
const PLAINLY = [
  [/^Not_Authorized$/, "Wrong user or password"],
  [/^Not management user$/, "This user has no tag that allows the management page"],
  [/^User can only log in via localhost$/, "This user can only log in from the broker's machine"],
  [/^Not (\w+) user$/, "That needs the rights of the tag $1"],
  [/^User not authorised to access virtual host$/, "You have no permissions in this virtual host"],
  [/^User not authorised to access object$/, "That belongs to another user"],
  [/^Not Found$/, "It does not exist, or no longer does"],
  [/^vhost_or_user_not_found$/, "There is no such user or virtual host"],
  [/^(\w+)_not_found$/, "There is no such $1"],
  [/^not_json:/, "The file is not JSON:"],
  [/^[A-Z_]+ - /, ""],
];

// The broker said no.
class Refusal extends Error {}
// It did not say anything, so a change may or may not have been made.
export class Outage extends Error {}

function escapeName(name) {
  const bytes = (text) =>
    text.isWellFormed() ? [...new TextEncoder().encode(text)] : [text.charCodeAt(0) & 0xff];
  const escape = (byte) => `~${byte.toString(16).padStart(2, "0")}`;
  return `_${name.replace(/[^\w.-]/gu, (letter) => bytes(letter).map(escape).join(""))}`;
}

export const path = (words, ...names) => String.raw({ raw: words }, ...names.map(escapeName));

function sentence(reason) {
  const [pattern, words] = PLAINLY.find(([pattern]) => pattern.test(reason)) ?? ["", ""];
  const text = reason.replace(pattern, words);
  return `${text.charAt(0).toUpperCase()}${text.slice(1).replace(/\.?$/, ".")}`;
}

async function exchange(url, options, seconds) {
  const limit = AbortSignal.timeout(seconds * 1000);
  const signal = AbortSignal.any([limit, options.signal].filter(Boolean));
  try {
    const response = await fetch(url, { ...options, signal, credentials: "omit" });
    return [response, await response.text()];
  } catch {
    throw new Outage(
      limit.aborted
        ? `The broker gave no answer in ${seconds} s.`
        : "The broker cannot be reached.",
    );
  }
}

function read(response, text) {
  try {
    const answer = text || !response.ok ? parse(text) : null;
    if (response.ok || typeof answer.reason === "string") return answer;
  } catch {
    // The broker always answers in JSON.
  }
  if (response.status === 413) throw new Refusal("That is too large for a proxy on the way.");
  throw new Outage(`A proxy or the like answered for the broker, with status ${response.status}.`);
}

export async function request(method, target, options = {}) {
  const { query = {}, body, signal, header = login.header() } = options;
  const given = Object.entries(query).filter(([, value]) => value != null);
  const [response, text] = await exchange(
    `api/${target}?${new URLSearchParams(given)}`,
    {
      method,
      signal,
      headers: { Authorization: header, "Content-Type": "application/json", "X-Leveret-Page": 1 },
      body: body instanceof Blob ? body : JSON.stringify(body),
    },
    options.seconds ?? (method === "GET" ? READ_SECONDS : WRITE_SECONDS),
  );
  const [answer, { status }] = [read(response, text), response];
  if (response.ok)
    return { answer, status, text, warnings: response.headers.get("X-Leveret-Warning") };
  if (SHUT_OUT.test(answer.reason) && header === login.header() && !login.isChanging)
    login.end("Your login has ended: the password or the tags were changed, or the user removed.");
  const Failure = status >= 500 && answer.error !== "blocked" ? Outage : Refusal;
  throw Object.assign(new Failure(sentence(answer.reason)), { status });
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
