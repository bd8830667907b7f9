/** Cache the app on the phone with its service worker. */

/** Wait until the service worker is activated or has failed, and return whether the app now opens offline. */
export async function installOfflineCache(onProgress: (fraction: number) => void): Promise<boolean> {
  if (!("serviceWorker" in navigator)) return false;
  const container = navigator.serviceWorker;
  const pendingRegistration = container.register("service-worker.js").catch(() => undefined);
  if (container.controller) return true;
  const registration = await pendingRegistration;
  const worker = registration?.active ?? registration?.waiting ?? registration?.installing;
  if (!worker) return false;
  container.onmessage = ({ data }: MessageEvent<number>) => {
    onProgress(data);
  };
  while (worker.state !== "activated" && worker.state !== "redundant") {
    await new Promise((resolve) => (worker.onstatechange = resolve));
  }
  return worker.state === "activated";
}
