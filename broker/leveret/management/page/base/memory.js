// What a screen keeps between redraws. It is forgotten as soon as a redraw does not ask for it.

let kept = new Map();
let asked = new Map();
const scope = [];
const drafts = new Map();

export function remember(name, make) {
  const key = JSON.stringify([...scope, name]);
  if (!asked.has(key)) asked.set(key, kept.get(key) ?? make());
  return asked.get(key);
}

// Work that a look at another screen must not cost. It lasts as long as the login.
export function draft(name, make) {
  const key = JSON.stringify([...scope, name]);
  if (!drafts.has(key)) drafts.set(key, make());
  return drafts.get(key);
}

export const forgetDrafts = () => drafts.clear();

// So that what was typed for one queue or user never turns up in the form of another.
export function within(name, describe) {
  scope.push(name);
  try {
    return describe();
  } finally {
    scope.pop();
  }
}

export function forgetUnused() {
  for (const [key, thing] of kept) if (!asked.has(key)) thing.stop?.();
  [kept, asked] = [asked, new Map()];
}
