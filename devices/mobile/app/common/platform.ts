/** Features that differ between a browser and a Capacitor app. Android's web view has no speech and no downloads. */

import { KeepAwake } from "@capacitor-community/keep-awake";
import { TextToSpeech } from "@capacitor-community/text-to-speech";
import { Capacitor } from "@capacitor/core";
import { Directory, Encoding, Filesystem } from "@capacitor/filesystem";
import { Share } from "@capacitor/share";

import { createElement, getElement, getErrorMessage, setNotice } from "./dom.js";

export const isNative = Capacitor.isNativePlatform();

const wakeLockOwners = new Set<string>();
let wakeLockQueue = Promise.resolve();
let isLockRefused = false;

/** Keep the screen on while any `owner` requests it. A hidden page loses its lock, and reacquires it when shown. */
export function setWakeLock(owner: string, isRequested: boolean): void {
  if (isRequested) wakeLockOwners.add(owner);
  else wakeLockOwners.delete(owner);
  updateWakeLock();
}

function updateWakeLock(): void {
  wakeLockQueue = wakeLockQueue.then(async () => {
    const isRequested = wakeLockOwners.size > 0 && !document.hidden;
    setNotice("awake");
    isLockRefused = await (isRequested ? KeepAwake.keepAwake() : KeepAwake.allowSleep()).then(
      () => false,
      () => isRequested,
    );
    if (isLockRefused || (isRequested && isWakeLockIneffective())) {
      setNotice("awake", "The screen cannot be kept on here. Lengthen its timeout in the phone's settings.");
    }
  });
}

/** Before iOS 18.4, a Home Screen app is granted a wake lock that has no effect. */
function isWakeLockIneffective(): boolean {
  const { standalone, maxTouchPoints, userAgent } = navigator as Navigator & { standalone?: boolean };
  const version = /(?:OS |Version\/)(\d+)[_.](\d+)/.exec(userAgent); // an iPad gives only Safari's version
  if (isNative || !standalone || !maxTouchPoints || !version) return false;
  const [major, minor] = [Number(version[1]), Number(version[2])];
  return major < 18 || (major === 18 && minor < 4);
}

/**
 * WebKit grants a document's first wake lock only just after a tap, and later ones at any time. A file picker outlasts
 * the tap that opened it, so the first tap acquires a lock and releases it.
 */
async function authorizeWakeLock(): Promise<void> {
  if (isNative || !("wakeLock" in navigator)) return;
  const lock = await navigator.wakeLock.request("screen").catch(() => undefined); // updateWakeLock reports a refusal
  await lock?.release();
}

document.addEventListener("visibilitychange", updateWakeLock);
document.addEventListener("click", () => void authorizeWakeLock(), { once: true });
document.addEventListener(
  "click",
  ({ target }) => {
    if (isLockRefused && !getElement("notices").contains(target as Node)) updateWakeLock();
  },
  { capture: true },
);

/** Speak `text` with an on-device voice, if there is one. Remote voices would send the text to a server. */
export async function speakText(text: string): Promise<void> {
  const voices = isNative ? (await TextToSpeech.getSupportedVoices()).voices : speechSynthesis.getVoices();
  const localVoices = voices.filter((voice) => voice.localService && voice.lang.startsWith("en"));
  const localeVoices = localVoices.filter((voice) => voice.lang.replace("_", "-") === navigator.language);
  const voice = localVoices.find((candidate) => candidate.default) ?? localeVoices.at(0) ?? localVoices.at(0);
  if (!voice) return;
  if (isNative) await TextToSpeech.speak({ text, lang: voice.lang, voice: voices.indexOf(voice) });
  else speechSynthesis.speak(Object.assign(new SpeechSynthesisUtterance(text), { voice, lang: voice.lang }));
}

export async function saveFile(name: string, type: string, text: string): Promise<void> {
  if (!isNative) {
    const href = URL.createObjectURL(new Blob([text], { type }));
    createElement("a", { href, download: name }).click();
    setTimeout(() => {
      URL.revokeObjectURL(href);
    }, 60_000);
    return;
  }
  try {
    const file = { path: name, data: text, directory: Directory.Cache, encoding: Encoding.UTF8 };
    await Share.share({ files: [(await Filesystem.writeFile(file)).uri] });
  } catch (error) {
    if (!/cancel/i.test(getErrorMessage(error)))
      setNotice("file", `${name} could not be saved: ${getErrorMessage(error)}`);
  }
}
