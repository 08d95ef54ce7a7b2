// One request to the broker. Every failure comes out in plain words.

import { parse } from "./exact.js";

const READ_SECONDS = 20;
const WRITE_SECONDS = 40; // The broker itself gives up on its store after 30.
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

function sentence(reason) {
  const [pattern, words] = PLAINLY.find(([pattern]) => pattern.test(reason)) ?? ["", ""];
  const text = reason.replace(pattern, words);
  return `${text.charAt(0).toUpperCase()}${text.slice(1).replace(/\.?$/, ".")}`;
}

async function exchange(url, options, seconds) {
  const limit = AbortSignal.timeout(seconds * 1000);
  const signal = AbortSignal.any([limit, options.signal].filter(Boolean));
  try {
    const response = await fetch(url, { ...options, signal });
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

// `header` is the login, if there is one.
export async function send(method, target, { query = {}, body, signal, header, seconds } = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const headers = { "Content-Type": "application/json", "X-Leveret-Page": 1 };
  const [response, text] = await exchange(
    `api/${target}?${new URLSearchParams(given)}`,
    {
      method,
      signal,
      headers: header ? { ...headers, Authorization: header } : headers,
      // A proxy that adds the token knows its user by a cookie.
      credentials: header?.startsWith("Basic") ? "omit" : "same-origin",
      body: body instanceof Blob ? body : JSON.stringify(body),
    },
    seconds ?? (method === "GET" ? READ_SECONDS : WRITE_SECONDS),
  );
  const [answer, { status }] = [read(response, text), response];
  if (response.ok)
    return { answer, status, text, warnings: response.headers.get("X-Leveret-Warning") };
  const Failure = status >= 500 && answer.error !== "blocked" ? Outage : Refusal;
  throw Object.assign(new Failure(sentence(answer.reason)), { status, reason: answer.reason });
}
