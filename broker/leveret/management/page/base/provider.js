// Logs in through an OAuth 2 provider. The broker does the talking (management/sign_in), but keeps
// nothing, so any node can take any step.

import { replace } from "./address.js";
import { kept, login } from "./login.js";
import { Outage, send } from "./wire.js";

const RENEW_AHEAD = 60_000;
const RETRY_PAUSE = 5000;
const SLACK = 5000; // The provider's count began before its answer was here.
const REFUSED = 400;

const attempt = kept("leveret-attempt");
const home = new URL("../..", import.meta.url).href;
const ask = async (step, body) =>
  (await send("POST", `page/sign-in/${step}`, { body: { ...body, home } })).answer;

export async function goToProvider({ id, portal }) {
  const { url, ...secrets } = portal ? { url: portal } : await ask("begin", { id });
  attempt.set({ ...secrets, id, screen: location.hash });
  location.assign(url);
}

// There is one attempt at a time in a tab, and it is good for one answer.
export function takeAttempt() {
  const begun = attempt.take();
  if (begun?.screen && !location.hash) replace(begun.screen);
  return begun;
}

// `answer` is what the provider has put in the address.
export async function redeem(begun, answer) {
  if (!begun?.state || answer.state !== begun.state)
    throw new Error("That answer is not for a login that was begun in this tab. Log in again.");
  if (answer.error || !answer.code) {
    const cause = [answer.error ?? "it sent no code", answer.error_description].filter(Boolean);
    throw new Error(`The provider refused: ${cause.join(": ").replace(/\.?$/, ".")}`);
  }
  const { id, verifier } = begun;
  return { id, ...(await ask("finish", { id, verifier, code: answer.code, iss: answer.iss })) };
}

export function withLifetime(grant, seconds) {
  if (!seconds) return grant;
  const expires = Date.now() + seconds * 1000;
  return { ...grant, seconds, expires, renewAt: expires - Math.min(RENEW_AHEAD, seconds * 500) };
}

async function renewNow() {
  const old = login.grant.get();
  if (!old?.refresh_token) return;
  const isStillWanted = () => login.grant.get()?.refresh_token === old.refresh_token;
  try {
    const { id, refresh_token } = old;
    const { token, ...fresh } = await ask("renew", { id, refresh_token });
    const grant = withLifetime({ ...old, ...fresh, trouble: null }, fresh.seconds ?? old.seconds);
    if (isStillWanted()) login.renew(`Bearer ${token}`, grant);
  } catch (error) {
    const next = error.status === REFUSED ? { refresh_token: null } : {};
    if (isStillWanted())
      login.grant.set({
        ...old,
        ...next,
        trouble: error.message,
        renewAt: Date.now() + RETRY_PAUSE,
      });
    if (error instanceof Outage) throw error;
  }
}

// One at a time, since a refresh token may be good only once.
let renewal;
export const renew = () => (renewal ??= renewNow().finally(() => (renewal = null)));

export function renewIfDue() {
  if (Date.now() >= login.grant.get()?.renewAt) renew().catch(() => null);
}

export function whyRefused({ expires, trouble }) {
  if (trouble) return `Your login has expired, and could not be renewed. ${trouble}`;
  if (Date.now() >= expires - SLACK) return "Your login has ended, since its token has expired.";
  return "Your login has ended: the broker no longer accepts its token.";
}
