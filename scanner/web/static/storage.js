// What outlives a reload: in this "tab" alone, or in the whole "browser". A browser may refuse either.

const store = (scope) => (scope === "tab" ? sessionStorage : localStorage);

export function remember(scope, name, value) {
  try {
    store(scope).setItem(name, JSON.stringify(value));
  } catch (error) {
    console.debug(error);
  }
}

export function recall(scope, name) {
  try {
    return JSON.parse(store(scope).getItem(name));
  } catch {
    return null;
  }
}
