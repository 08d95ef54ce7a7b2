// The whole page is one function of the address, the broker's answers and what has been typed.

import { h, mount, redraw } from "./base/dom.js";
import { login } from "./base/login.js";
import { forgetUnused } from "./base/memory.js";
import { renewIfDue } from "./base/provider.js";
import { frame } from "./screens/frame.js";
import { completeLogin, isArriving, loginScreen } from "./screens/login.js";

const TOO_OLD = "This browser is too old to show 64-bit numbers exactly. Please update it.";

function page() {
  if (!JSON.rawJSON) return h("p.login", TOO_OLD);
  const shown = login.exists() && !isArriving() ? frame() : loginScreen();
  forgetUnused();
  return shown;
}

completeLogin();
mount(document.getElementById("root"), page);
setInterval(redraw, 1000); // Figures grow stale, and logins end, with no event to say so.
setInterval(renewIfDue, 1000);
