// The whole page is one function of the address, the broker's answers and what has been typed.

import { h, mount, redraw } from "./base/dom.js";
import { login } from "./base/login.js";
import { forgetUnused } from "./base/memory.js";
import { frame } from "./screens/frame.js";
import { loginScreen } from "./screens/login.js";

const TOO_OLD = "This browser is too old to show 64-bit numbers exactly. Please update it.";

function page() {
  if (!JSON.rawJSON) return h("p.login", TOO_OLD);
  const shown = login.exists() ? frame() : loginScreen();
  forgetUnused();
  return shown;
}

mount(document.getElementById("root"), page);
setInterval(redraw, 1000); // Figures grow stale, and logins end, with no event to say so.
