// What a screen keeps between redraws. It is forgotten as soon as a redraw does not ask for it.

let kept = new Map();
let asked = new Map();
let scope = [];

export function remember(name, make) {
  const key = JSON.stringify([...scope, name]);
  if (!asked.has(key)) asked.set(key, kept.get(key) ?? make());
  return asked.get(key);
}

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
