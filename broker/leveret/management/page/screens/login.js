import { get, Outage } from "../base/api.js";
import { h } from "../base/dom.js";
import { PULSE } from "../base/feeds.js";
import { credentials, login } from "../base/login.js";
import { forgetDrafts } from "../base/memory.js";
import { card, warning } from "../parts/basics.js";
import { closeAll } from "../parts/dialog.js";
import { field } from "../parts/fields.js";
import { form } from "../parts/form.js";

export const brand = () => h("div.brand", h("img", { src: "page/icon.svg", alt: "" }), "Leveret");

async function enter({ name, password = "" }) {
  const header = credentials(name, password);
  await get(PULSE, { header, seconds: 10 }).catch((error) => {
    throw error instanceof Outage ? new Error(`${error.message} Try again in a moment.`) : error;
  });
  closeAll();
  forgetDrafts();
  login.begin(header);
}

export function loginScreen() {
  document.title = "Log in · Leveret";
  const focusOnce = (input) => input.wasFocused || ((input.wasFocused = true), input.focus());
  const fields = (values) => [
    field("User", values, "name", { required: true, autocomplete: "username", after: focusOnce }),
    field("Password", values, "password", { type: "password", autocomplete: "current-password" }),
  ];
  return h(
    "div.login",
    card(
      null,
      brand(),
      login.farewell && warning(login.farewell),
      form("Log in", { fields, submit: enter, isHarmless: true }),
    ),
  );
}
