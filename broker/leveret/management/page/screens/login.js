import { get, Outage } from "../base/api.js";
import { h, redraw } from "../base/dom.js";
import { PULSE } from "../base/feeds.js";
import { arrival, credentials, login } from "../base/login.js";
import { forgetDrafts, within } from "../base/memory.js";
import { goToProvider, redeem, takeAttempt, withLifetime } from "../base/provider.js";
import { button, card, failure, note, strong, toolbar, warning } from "../parts/basics.js";
import { closeAll } from "../parts/dialog.js";
import { field } from "../parts/fields.js";
import { form } from "../parts/form.js";

const NOT_ACCEPTED = "The broker does not accept the provider's token. Its log says why.";

// The broker writes these into the document, if a provider is set up.
const { providers, takesPasswords, proxied, ...wishes } = JSON.parse(
  document.body.dataset.ways ?? '{"providers": [], "takesPasswords": true}',
);

// What is shown of a login that has come from a provider and is not yet complete.
let interlude = null;

export const brand = () => h("div.brand", h("img", { src: "page/icon.svg", alt: "" }), "Leveret");
export const isArriving = () => interlude !== null;

const identify = (header) =>
  get(PULSE, { header, seconds: 10 }).catch((error) => {
    throw error instanceof Outage ? new Error(`${error.message} Try again in a moment.`) : error;
  });

function enter(header, grant) {
  closeAll();
  forgetDrafts();
  login.begin(header, grant);
  interlude = null;
}

const dismissal = (label) => button(label, () => (interlude = null));

// Any site can post a token of its own, so that what is typed here would be done as its user.
const question = (me, proceed) => [
  warning("Another site has sent a login as ", strong(me.name), ". Go on only if that is you."),
  toolbar(button("Go on", proceed, { class: "primary" }), dismissal("Cancel")),
];

async function admit({ token, isForeign, ...grant }) {
  const header = token === undefined ? "" : `Bearer ${token}`;
  try {
    const me = await identify(header);
    const lifetimes = [grant.seconds, me.seconds_left].filter(Boolean);
    const timed = withLifetime(grant, lifetimes.length && Math.min(...lifetimes));
    if (isForeign) interlude = question(me, () => enter(header, timed));
    else enter(header, timed);
  } catch (error) {
    // Otherwise the provider would send the same user back at once.
    const leave = () => location.assign(grant.exit);
    interlude = [
      failure(error.reason === "Not_Authorized" ? NOT_ACCEPTED : error.message),
      toolbar(dismissal("Back"), grant.exit && button("Log out at the provider", leave)),
    ];
  }
}

// Once, as the page is loaded.
export async function completeLogin() {
  const arrived = arrival.take() ?? (login.exists() ? null : proxied);
  if (!arrived) return;
  interlude = note("Logging in…");
  const begun = takeAttempt();
  try {
    await admit(arrived.answer ? await redeem(begun, arrived.answer) : arrived);
  } catch (error) {
    [interlude, login.farewell] = [null, error.message];
  }
  redraw();
}

function providerForm(provider) {
  const label = provider.label ?? (providers.length > 1 ? provider.id : "single sign-on");
  const submit = () => goToProvider(provider);
  return within(provider.id, () => form(`Log in with ${label}`, { submit, isHarmless: true }));
}

function passwordForm(isFirst) {
  const focusOnce = (input) => input.wasFocused || ((input.wasFocused = true), input.focus());
  const after = isFirst && focusOnce;
  const fields = (values) => [
    field("User", values, "name", { required: true, autocomplete: "username", after }),
    field("Password", values, "password", { type: "password", autocomplete: "current-password" }),
  ];
  async function submit({ name, password = "" }) {
    const header = credentials(name, password);
    await identify(header);
    enter(header);
  }
  return form("Log in", { fields, submit, isHarmless: true });
}

// A link may ask for one way alone, or first, by RabbitMQ's names.
function ways() {
  const all = providers.map((each) => [`oauth2:${each.id}`, () => providerForm(each)]);
  if (takesPasswords) all.push(["basic", passwordForm]);
  const asked = (how) => all.filter(([name]) => name === wishes[`${how}_auth_mechanism`]);
  const shown = asked("strict").length ? asked("strict") : new Set([...asked("preferred"), ...all]);
  return [...shown].map(([, describe], index) => describe(index === 0));
}

export function loginScreen() {
  document.title = "Log in · Leveret";
  return h(
    "div.login",
    card(null, brand(), interlude ?? [login.farewell && warning(login.farewell), ways()]),
  );
}
