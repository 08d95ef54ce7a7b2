// The login travels in a header and never in a cookie, so no other site can use it.

import { redraw } from "./dom.js";

const KEY = "leveret-login";
const SINCE_KEY = "leveret-login-time";

export function credentials(name, password) {
  const bytes = new TextEncoder().encode(`${name}:${password}`);
  return `Basic ${btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))}`;
}

// A value that lasts as long as the tab, even through a visit to another site.
export const kept = (key) => ({
  get: () => JSON.parse(sessionStorage.getItem(key)),
  set: (value) => sessionStorage.setItem(key, JSON.stringify(value)),
  take() {
    const value = this.get();
    sessionStorage.removeItem(key);
    return value;
  },
});

export const arrival = kept("leveret-arrival");

export const login = {
  farewell: "", // Why the last one ended.
  isChanging: false, // Then a refusal may only mean that the new password is not here yet.
  grant: kept("leveret-grant"), // What came with a token. Its `exit` logs out at the provider.
  header: () => sessionStorage.getItem(KEY), // It is empty if a proxy adds the token.
  exists: () => login.header() !== null,
  minutes: () => (Date.now() - Number(sessionStorage.getItem(SINCE_KEY))) / 60_000,
  begin(header, grant = null) {
    sessionStorage.setItem(SINCE_KEY, Date.now());
    login.renew(header, grant);
    login.farewell = "";
  },
  renew(header, grant) {
    sessionStorage.setItem(KEY, header);
    login.grant.set(grant);
  },
  end(farewell) {
    sessionStorage.removeItem(KEY);
    login.grant.take();
    login.farewell = farewell;
    redraw();
  },
  logOut() {
    const exit = login.grant.get()?.exit;
    login.end("");
    if (exit) location.assign(exit);
  },
};
