// Calls the API. The login travels in a header and never in a cookie, so no other site can use it.

const KEY = "leveret-login";
const SINCE_KEY = "leveret-login-time";

export class ApiError extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

export const login = {
  exists: () => sessionStorage.getItem(KEY) !== null,
  forget: () => sessionStorage.removeItem(KEY),
  age: () => Date.now() - Number(sessionStorage.getItem(SINCE_KEY)),
  set(name, password) {
    sessionStorage.setItem(SINCE_KEY, Date.now());
    const bytes = new TextEncoder().encode(`${name}:${password}`);
    sessionStorage.setItem(KEY, `Basic ${btoa(String.fromCharCode(...bytes))}`);
  },
};

export const joinPath = (parts) =>
  parts.map((part) => encodeURIComponent(part.toWellFormed())).join("/");

export async function send(method, path, body, query = {}) {
  const response = await fetch(`api/${joinPath(path)}?${new URLSearchParams(query)}`, {
    method,
    credentials: "omit",
    headers: { Authorization: sessionStorage.getItem(KEY), "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  });
  const answer = JSON.parse((await response.text()) || "null");
  if (!response.ok) throw new ApiError(response.status, answer?.reason ?? response.statusText);
  return answer;
}

// The page needs its figures even where they are turned off for other callers.
export const get = (path, query) =>
  send("GET", path, undefined, { ...query, disable_stats: false });

export const exchangePart = (name) => name || "amq.default";
