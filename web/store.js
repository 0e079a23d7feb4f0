// What this browser keeps: settings, and each transcript or conversation with its media.

const PREFIX = "parley.";

// A browser that blocks storage throws, and a value then lasts until a reload.
export function remembered(name, storage = "localStorage") {
  try {
    return JSON.parse(globalThis[storage].getItem(PREFIX + name));
  } catch {
    return null;
  }
}

export function remember(name, value, storage = "localStorage") {
  try {
    globalThis[storage].setItem(PREFIX + name, JSON.stringify(value));
  } catch {
    // As above.
  }
}

// Fills a form as it was left.
export function rememberForm(form, name) {
  const values = remembered(name) ?? {};
  const property = (field) => (field.type === "checkbox" ? "checked" : "value");
  for (const field of form.elements) {
    if (field.name in values) field[property(field)] = values[field.name];
  }
  form.onsubmit = (event) => event.preventDefault();
  form.addEventListener("input", ({ target }) => {
    remember(name, { ...remembered(name), [target.name]: target[property(target)] });
  });
}

const result = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

// "heads" are what a list shows of the "bodies". Both go by id, and "media" by [id, part].
let database = null;
let opened = open();

async function open() {
  try {
    const request = indexedDB.open("parley", 1);
    request.onupgradeneeded = () => {
      for (const name of ["heads", "bodies", "media"]) request.result.createObjectStore(name);
    };
    database = await result(request);
    // The browser has cleared the site's data.
    database.onclose = () => {
      database = null;
      opened = open();
    };
  } catch {
    // Each write then fails, and says so.
  }
}

export async function read(store, range) {
  await opened;
  return database ? result(database.transaction(store).objectStore(store).getAll(range)) : [];
}

// It commits before it returns, so a page that is being closed can still write.
export async function write(names, change) {
  if (!database) await opened;
  const transaction = database.transaction(names, "readwrite");
  change(...names.map((name) => transaction.objectStore(name)));
  transaction.commit();
  await new Promise((resolve, reject) => {
    transaction.oncomplete = resolve;
    transaction.onabort = () => reject(transaction.error);
  });
}

export const partsOf = (id) => IDBKeyRange.bound([id], [id, []]);

export const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
