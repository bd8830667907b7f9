/** Store the history of holds in IndexedDB. docs/phone.md describes the format. */

import { type DBSchema, openDB } from "idb";

import type { PoseClock, Segment } from "../../runtime/index.js";
import { getErrorMessage, setNotice } from "../common/dom.js";
import { readLocalValue, writeLocalValue } from "../common/local-storage.js";

const FORMAT = 1;

/** These property names are the stored keys. */
export interface HistoryEntry {
  id: string;
  /** The start time, in milliseconds since 1970. */
  at: number;
  label: string;
  /** The label's display name. It is stored because a later model may not have the label. */
  name: string;
  variant: string | null;
  duration: number;
  confidence: number;
  source: "camera" | "video";
  isStroke?: boolean;
}

interface Schema extends DBSchema {
  holds: { key: string; value: HistoryEntry };
}

const openDatabase = () =>
  openDB<Schema>("poseclock", FORMAT, {
    upgrade(database) {
      database.createObjectStore("holds", { keyPath: "id" });
    },
  });

/** Open the database for one `operation`, because a phone may close a connection in the background. */
async function withDatabase<Value>(
  operation: (database: Awaited<ReturnType<typeof openDatabase>>) => Promise<Value>,
): Promise<Value> {
  const database = await openDatabase();
  try {
    return await operation(database);
  } finally {
    database.close();
  }
}

export function createEntry(
  hold: Segment,
  clock: PoseClock,
  metadata: Pick<HistoryEntry, "id" | "at" | "source">,
): HistoryEntry {
  return {
    ...metadata,
    name: clock.name(hold.label),
    isStroke: clock.about.kind === "strokes",
    label: hold.label,
    variant: hold.variant,
    duration: hold.duration,
    confidence: hold.confidence,
  };
}

export class HistoryStore {
  /** The longest hold of each label. */
  readonly records = new Map<string, HistoryEntry>();
  private holds = new Map<string, HistoryEntry>();
  private readonly unsaved = new Map<string, HistoryEntry>();

  /** All entries, newest first. */
  get all(): HistoryEntry[] {
    return [...this.holds.values()].sort((a, b) => b.at - a.at);
  }

  has(id: string): boolean {
    return this.holds.has(id);
  }

  async load(): Promise<void> {
    try {
      const saved = await withDatabase((database) => database.getAll("holds"));
      this.holds = new Map([...saved.map((hold) => [hold.id, hold] as const), ...this.unsaved]);
      this.rebuildRecords();
    } catch (error) {
      setNotice("store", `Your history cannot be opened: ${getErrorMessage(error)}`);
    }
  }

  /** Save the active `holds` synchronously, because a closing page has no time to finish them. */
  saveUnfinished(holds: HistoryEntry[]): void {
    writeLocalValue("unfinished", JSON.stringify(holds));
  }

  /** Add the holds from `saveUnfinished` that overlap no stored entry. Call this at launch, after `load`. */
  async recoverUnfinished(): Promise<void> {
    const { all } = this;
    const isStored = ({ at, duration }: HistoryEntry) =>
      all.some((other) => other.at < at + 1000 * duration && at < other.at + 1000 * other.duration);
    const lost = (JSON.parse(readLocalValue("unfinished") ?? "[]") as HistoryEntry[]).filter((hold) => !isStored(hold));
    if (lost.length) await this.add(lost);
  }

  /** Add `holds`. One that cannot be saved is still listed and exported, and the next change retries it. */
  async add(holds: HistoryEntry[]): Promise<void> {
    for (const hold of holds) {
      this.holds.set(hold.id, hold);
      this.unsaved.set(hold.id, hold);
      this.updateRecord(hold);
    }
    await this.save();
  }

  async remove(holds: HistoryEntry[]): Promise<void> {
    try {
      await withDatabase(async (database) => {
        const { store, done } = database.transaction("holds", "readwrite");
        await Promise.all([done, ...holds.map(({ id }) => store.delete(id))]);
      });
    } catch (error) {
      setNotice("store", `That could not be deleted: ${getErrorMessage(error)}`);
      return;
    }
    for (const { id } of holds) for (const list of [this.holds, this.unsaved]) list.delete(id);
    this.rebuildRecords();
    await this.save();
  }

  private async save(): Promise<void> {
    const pending = [...this.unsaved.values()];
    try {
      await withDatabase(async (database) => {
        const { store, done } = database.transaction("holds", "readwrite", { durability: "strict" });
        await Promise.all([done, ...pending.map((hold) => store.put(hold))]);
      });
    } catch (error) {
      const isFull = error instanceof DOMException && error.name === "QuotaExceededError";
      const cause = isFull
        ? "This phone's storage is full"
        : `The history cannot be written (${getErrorMessage(error)})`;
      setNotice("store", `${cause}, so new holds are not saved. Export them from History before you close the app.`);
      return;
    }
    for (const { id } of pending) this.unsaved.delete(id);
    this.saveUnfinished([]);
    setNotice("store");
    void navigator.storage.persist(); // otherwise the browser may evict the database when space is low
  }

  private rebuildRecords(): void {
    this.records.clear();
    for (const hold of this.holds.values()) this.updateRecord(hold);
  }

  private updateRecord(hold: HistoryEntry): void {
    if (!hold.isStroke && hold.duration > (this.records.get(hold.label)?.duration ?? 0))
      this.records.set(hold.label, hold);
  }
}
