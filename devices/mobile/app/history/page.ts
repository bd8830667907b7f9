/** The History page shows the records and each day's holds, and exports them. */

import { createElement, formatIdentifier, formatSeconds, getElement } from "../common/dom.js";
import { saveFile } from "../common/platform.js";
import type { HistoryEntry, HistoryStore } from "./store.js";

const PAGE_ROW_COUNT = 100;

const dayFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });
const timeFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "short" });

/** Attach the page's handlers, and return the callback for opening the page. */
export function setUpHistoryPage(store: HistoryStore): () => Promise<void> {
  let visibleRowCount = PAGE_ROW_COUNT;

  function createRow(holds: HistoryEntry[]): HTMLElement {
    const [hold] = holds;
    const valueText = hold.isStroke ? String(holds.length) : formatSeconds(hold.duration);
    const details = [
      timeFormat.format(hold.at),
      formatIdentifier(hold.variant),
      hold.source === "video" ? "from a video" : "",
    ];
    const title = `${hold.name}, ${valueText}`;
    const deleteButton = createElement("button", { className: "plain", ariaLabel: `Delete ${title}` }, "×");
    deleteButton.onclick = () => {
      if (confirm(`Delete ${title}?`)) void store.remove(holds).then(renderPage);
    };
    const isRecord = store.records.get(hold.label) === hold;
    return createElement(
      "li",
      {},
      createElement(
        "div",
        { className: "grow clipped" },
        hold.name,
        createElement("small", {}, details.filter(Boolean).join(" · ")),
      ),
      createElement("span", { className: isRecord ? "time record" : "time" }, valueText),
      deleteButton,
    );
  }

  function renderPage(): void {
    const rows = groupIntoRows(store.all);
    getElement("no-holds").hidden = rows.length > 0;
    getElement("kept").hidden = getElement("export").hidden = !rows.length;
    getElement("more").hidden = rows.length <= visibleRowCount;
    const records = [...store.records.values()].sort((a, b) => b.duration - a.duration);
    getElement("records-title").hidden = !records.length;
    getElement("records").replaceChildren(
      ...records.map((hold) =>
        createElement(
          "li",
          { className: "card" },
          createElement("p", { className: "clipped" }, hold.name),
          createElement("b", { className: "record" }, formatSeconds(hold.duration)),
          createElement("small", { className: "dim" }, dayFormat.format(hold.at)),
        ),
      ),
    );
    const days = new Map<string, HTMLElement>();
    for (const holds of rows.slice(0, visibleRowCount)) {
      const day = dayFormat.format(holds[0].at);
      if (!days.has(day)) days.set(day, createElement("ol", { className: "list card" }));
      days.get(day)?.append(createRow(holds));
    }
    getElement("days").replaceChildren(...[...days].flatMap(([day, list]) => [createElement("h2", {}, day), list]));
  }

  getElement("more").onclick = () => {
    visibleRowCount += PAGE_ROW_COUNT;
    renderPage();
  };
  getElement("export").onclick = () => void saveFile("holds.csv", "text/csv", formatCsv(store.all.reverse()));
  return async () => {
    visibleRowCount = PAGE_ROW_COUNT;
    await store.load();
    renderPage();
  };
}

/** Give each hold a separate row, and group strokes by day, label and source. */
function groupIntoRows(holds: HistoryEntry[]): HistoryEntry[][] {
  const rows = new Map<string, HistoryEntry[]>();
  for (const hold of holds) {
    const key = hold.isStroke ? [new Date(hold.at).toDateString(), hold.label, hold.source].join() : hold.id;
    if (!rows.get(key)?.push(hold)) rows.set(key, [hold]);
  }
  return [...rows.values()];
}

/** Format `holds` as CSV. A cell that a spreadsheet would evaluate as a formula gets a leading apostrophe. */
function formatCsv(holds: HistoryEntry[]): string {
  const escapeCell = (text: string) => {
    const safe = /^\s*[=+\-@]/.test(text) ? `'${text}` : text;
    return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
  };
  const rows = holds.map(({ at, label, variant, duration, confidence, source }) =>
    [new Date(at).toISOString(), label, variant ?? "", duration.toFixed(3), confidence.toFixed(3), source].map(
      escapeCell,
    ),
  );
  return ["time,label,variant,duration,confidence,source", ...rows.map((cells) => cells.join()), ""].join("\n");
}
