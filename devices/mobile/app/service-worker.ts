/**
 * Serve the app from the cache. A new release is downloaded into a separate cache, and is activated at the next launch.
 */

/** `poseclock package` prepends this constant to the script. */
declare const RELEASE: { id: string; policy: string; files: { path: string; bytes: number; integrity: string }[] };

interface ExtendableEvent {
  waitUntil(promise: Promise<unknown>): void;
}

const scope = self as unknown as {
  registration: ServiceWorkerRegistration;
  clients: { claim(): Promise<void>; matchAll(options: object): Promise<{ postMessage(fraction: number): void }[]> };
  oninstall: (event: ExtendableEvent) => void;
  onactivate: (event: ExtendableEvent) => void;
  onfetch: (event: { request: Request; respondWith(response: Promise<Response>): void }) => void;
};

const PREFIX = `poseclock ${scope.registration.scope} `; // other apps may share the origin
const CACHE = PREFIX + RELEASE.id;
// A worker gets its content security policy only from a header. Isolation gives the Latency page a finer timer.
const HEADERS = {
  "Content-Security-Policy": RELEASE.policy,
  "Cross-Origin-Embedder-Policy": "require-corp",
  "Cross-Origin-Opener-Policy": "same-origin",
};

async function cacheRelease(): Promise<void> {
  const cache = await caches.open(CACHE);
  const totalBytes = RELEASE.files.reduce((sum, { bytes }) => sum + bytes, 0);
  let cachedBytes = 0;
  try {
    for (const { path, bytes, integrity } of RELEASE.files) {
      const response = await fetch(path, { cache: "no-cache", integrity });
      if (!response.ok) throw new Error(`${path}: ${response.status}`);
      const type = path.endsWith(".wasm") ? "application/wasm" : (response.headers.get("Content-Type") ?? "");
      await cache.put(path, new Response(response.body, { headers: { "Content-Type": type, ...HEADERS } }));
      cachedBytes += bytes;
      for (const client of await scope.clients.matchAll({ includeUncontrolled: true }))
        client.postMessage(cachedBytes / totalBytes);
    }
  } catch (error) {
    await caches.delete(CACHE); // a partial cache would use storage that the history needs
    throw error;
  }
}

async function switchToRelease(): Promise<void> {
  for (const name of await caches.keys()) if (name.startsWith(PREFIX) && name !== CACHE) await caches.delete(name);
  await scope.clients.claim();
}

async function handleRequest(request: Request): Promise<Response> {
  const url = request.url.replace(/\/index\.html(?=[?#]|$)/, "/");
  return (await caches.match(url, { cacheName: CACHE, ignoreSearch: true })) ?? fetch(request);
}

scope.oninstall = (event) => {
  event.waitUntil(cacheRelease());
};
scope.onactivate = (event) => {
  event.waitUntil(switchToRelease());
};
scope.onfetch = (event) => {
  if (event.request.method === "GET") event.respondWith(handleRequest(event.request));
};

export {};
