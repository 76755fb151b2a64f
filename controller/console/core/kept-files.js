// The content of a chosen file, which is too large to keep with typed text.
//
// Only the tab that chose a file knows its id. A browser that refuses storage keeps none.

const LIFETIME_MS = 24 * 3600 * 1000;

function inStore(ask) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open("deskfleet");
    opening.onupgradeneeded = () => opening.result.createObjectStore("files");
    opening.onerror = reject;
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("files", "readwrite");
      const store = transaction.objectStore("files");
      // A tab that is closed leaves its file behind.
      store.delete(IDBKeyRange.upperBound([Date.now() - LIFETIME_MS]));
      const request = ask(store);
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = reject;
      opening.result.close();
    };
  }).catch(() => undefined);
}

/** Gives its id. */
export async function keepFile(content) {
  const id = [Date.now(), Math.random()];
  await inStore((store) => store.put(content, id));
  return id;
}

export const recallFile = (id) => inStore((store) => store.get(id));
export const forgetFile = (id) => inStore((store) => store.delete(id));

addEventListener("forget", () => inStore((store) => store.clear()));
