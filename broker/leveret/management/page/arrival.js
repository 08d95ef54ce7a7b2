// Hands what a provider has sent to the page, and leaves none of it in the browser's history.

import { arrival } from "./base/login.js";

const { posted } = document.body.dataset;
const answer = Object.fromEntries(new URLSearchParams(location.search || location.hash.slice(1)));
arrival.set(posted ? JSON.parse(posted) : { answer });
location.replace(new URL("..", import.meta.url));
