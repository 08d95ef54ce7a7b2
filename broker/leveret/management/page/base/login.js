// The login travels in a header and never in a cookie, so no other site can use it.

import { redraw } from "./dom.js";

const KEY = "leveret-login";
const SINCE_KEY = "leveret-login-time";

export function credentials(name, password) {
  const bytes = new TextEncoder().encode(`${name}:${password}`);
  return `Basic ${btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))}`;
}

export const login = {
  farewell: "", // Why the last one ended.
  isChanging: false, // Then a refusal may only mean that the new password is not here yet.
  header: () => sessionStorage.getItem(KEY),
  exists: () => login.header() !== null,
  minutes: () => (Date.now() - Number(sessionStorage.getItem(SINCE_KEY))) / 60_000,
  begin(header) {
    sessionStorage.setItem(SINCE_KEY, Date.now());
    sessionStorage.setItem(KEY, header);
    login.farewell = "";
  },
  end(farewell) {
    sessionStorage.removeItem(KEY);
    login.farewell = farewell;
    redraw();
  },
};
