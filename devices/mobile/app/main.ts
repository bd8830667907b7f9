/** The app's entry point. It loads the model and the history, and switches between pages. */

import { type Options, PoseClock } from "../runtime/index.js";
import { getElement, getErrorMessage, setNotice } from "./common/dom.js";
import { installOfflineCache } from "./common/offline.js";
import { isNative } from "./common/platform.js";
import { setUpHistoryPage } from "./history/page.js";
import { HistoryStore } from "./history/store.js";
import { setUpLatencyPage } from "./latency/page.js";
import { setUpLivePage } from "./live/page.js";
import { setUpVideoPage } from "./video/page.js";

const store = new HistoryStore();
const onHistoryOpened = setUpHistoryPage(store);
const leaveHandlers: Record<string, () => void> = {};

function showCurrentPage(): void {
  const links = [...document.querySelectorAll<HTMLAnchorElement>("nav a")];
  const current = links.find((link) => link.hash === location.hash) ?? links[0];
  for (const link of links) {
    link.ariaCurrent = link === current ? "page" : null;
    getElement(link.hash.slice(1)).hidden = link !== current;
  }
  for (const [page, onLeave] of Object.entries(leaveHandlers)) if (`#${page}` !== current.hash) onLeave();
  for (const topic of ["camera", "gap", "video", "latency"]) setNotice(topic);
  if (current.hash === "#history") void onHistoryOpened();
}

function parseUrlOptions(): Options {
  const query = new URLSearchParams(location.search);
  const [poseRate, accelerator] = [query.get("pose-rate"), query.get("accelerator") as Options["accelerator"] | null];
  return { poseRate: poseRate ? Number(poseRate) : undefined, accelerator: accelerator ?? undefined };
}

async function startApp(): Promise<void> {
  const status = getElement("status");
  if (!isSecureContext) throw new Error("a camera needs an https:// address, and this one is not");
  const onProgress = (fraction: number) => (status.textContent = `Downloading, once: ${Math.round(100 * fraction)}%`);
  const isCached = isNative || (await installOfflineCache(onProgress));
  const options = parseUrlOptions();
  const [clock] = await Promise.all([
    PoseClock.load("poseclock", options),
    store.load().then(() => store.recoverUnfinished()),
  ]);
  Object.assign(leaveHandlers, {
    live: setUpLivePage(clock, store),
    video: setUpVideoPage(clock, store),
    latency: setUpLatencyPage(options),
  });
  for (const button of document.querySelectorAll<HTMLButtonElement>(".needs-model")) button.disabled = false;
  status.textContent = isCached
    ? "Ready. Works offline."
    : "Ready, but only online: this browser could not store the app.";
}

const licences = getElement("licences", "details");
licences.ontoggle = async () => {
  licences.children[1].textContent = await (await fetch("poseclock/LICENSES.txt")).text();
};
addEventListener("hashchange", showCurrentPage);
showCurrentPage();
startApp().catch((error: unknown) => {
  getElement("status").textContent = "Not started";
  setNotice("start", `The app cannot start: ${getErrorMessage(error)}.`);
});
