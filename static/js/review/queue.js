// The review queue. Its rows are fixed at load, so a decision that removes a pair from the filter does not shift them.
// In "most suspect first", those that are not yet shown or prefetched are reordered as the server learns from decisions.
// They are cached in sessionStorage under an id in `history.state`: reload and Back resume the queue, a new visit starts another.
import { generateId, requestJson } from "../server.js";

const STORAGE_KEY = "pairsift-queues";
const MAX_CACHED_QUEUE_COUNT = 4;
const CANDIDATE_BATCH_SIZE = 500;
// The refit starts after the next pair has been shown and its successor prefetched.
const REORDER_DELAY_MS = 200;

export class Queue {
  rows = [];
  // False while the dataset is being imported; undefined before the first load.
  isComplete;
  // Rows that need no further decision from this curator.
  #settledRows = new Set();
  // The latest decision id and the blind fraction that `#settledRows` reflects; null forces a full reload.
  #settledVersion = null;
  #settledRequest = Promise.resolve();
  // Rows that were assigned to other curators.
  #skippedRows = new Set();
  #lease = null;
  // The number of leading rows that never move: those up to the furthest one that was shown or prefetched.
  #pinnedCount = 0;
  #reorderRequest = Promise.resolve();
  #isReorderQueued = false;

  constructor(datasetPath, query, datasetId, id, isShared) {
    Object.assign(this, { datasetPath, query, datasetId, id: id ?? generateId(), isShared, unit: query.get("by") ?? "pair" });
    // Not after each reordering, since caching a large queue takes longer than a frame.
    if (this.#isLearning) addEventListener("pagehide", () => this.isComplete && this.#cacheRows());
  }

  get unsettledRows() {
    return this.rows.filter((row) => !this.#settledRows.has(row));
  }

  get #isLearning() {
    return this.query.get("sort") === "suspect";
  }

  isSettled(row) {
    return this.#settledRows.has(row);
  }

  async loadRows() {
    const currentRow = Number(location.pathname.split("/").pop());
    const path = `/api${this.datasetPath}/queue?${this.query}&current=${currentRow}`;
    const cachedQueue = readCachedQueues().find((queue) => queue.id === this.id && queue.datasetId === this.datasetId);
    const { rows, whole: isComplete = true, pinnedCount = 0 } = cachedQueue ?? (await requestJson("GET", path));
    // During an import, new rows are appended. `suspicion` changes until it ends, so the unpinned rows are reordered too.
    const isReload = this.rows.length > 0;
    this.rows = [...new Set([...this.rows, ...rows])];
    if (isReload && this.#isLearning) await this.#applyOrder(rows);
    this.isComplete = isComplete;
    this.#pinnedCount = Math.max(this.#pinnedCount, pinnedCount, this.rows.indexOf(currentRow) + 1);
    if (isComplete && !cachedQueue) this.#cacheRows();
  }

  // Requests are serialized, because each response is a delta from the previous one.
  refreshSettledRows() {
    const fetchSettledRows = () => this.#fetchSettledRows();
    return (this.#settledRequest = this.#settledRequest.then(fetchSettledRows, fetchSettledRows));
  }

  // If `row` is not in the queue, the next row is the first. Resolves to undefined at the end of the queue.
  async getNextRow(row) {
    if (!this.isComplete && this.rows.at(-1) === row) await this.loadRows();
    this.#pinRow(row);
    if (!this.isShared) return this.#pinRow(this.rows[this.rows.indexOf(row) + 1]);
    if (this.#lease?.currentRow !== row) this.#lease = { currentRow: row, request: this.#leaseNextRow(row) };
    const lease = this.#lease;
    return lease.request.catch((error) => {
      if (this.#lease === lease) this.#lease = null;
      throw error;
    });
  }

  getPreviousRow(row) {
    return this.rows.slice(0, Math.max(this.rows.indexOf(row), 0)).findLast((candidate) => !this.#skippedRows.has(candidate));
  }

  #pinRow(row) {
    this.#pinnedCount = Math.max(this.#pinnedCount, this.rows.indexOf(row) + 1);
    return row;
  }

  #cacheRows() {
    cacheQueue({ id: this.id, datasetId: this.datasetId, rows: this.rows, pinnedCount: this.#pinnedCount });
  }

  // One request runs at a time. After a failure the order stays as it is, and the next decision retries.
  #scheduleReorder() {
    if (this.#isReorderQueued) return;
    this.#isReorderQueued = true;
    this.#reorderRequest = this.#reorderRequest.then(() => this.#reorderRows()).catch(() => {});
  }

  async #reorderRows() {
    await new Promise((resolve) => setTimeout(resolve, REORDER_DELAY_MS));
    this.#isReorderQueued = false;
    const { rows } = await requestJson("GET", `/api${this.datasetPath}/queue/upcoming?${this.query}`);
    await this.#applyOrder(rows);
  }

  // Moves those of `upcomingRows` that are in the queue and not pinned directly behind the pinned rows.
  async #applyOrder(upcomingRows) {
    // A pending lease selects its row by the present order, so it must pin that row first.
    for (let lease = null; lease !== this.#lease; ) await Promise.allSettled([(lease = this.#lease)?.request]);
    const ranks = new Map(upcomingRows.map((row, rank) => [row, rank]));
    const { ranked = [], others = [] } = Object.groupBy(this.rows.slice(this.#pinnedCount), (row) => (ranks.has(row) ? "ranked" : "others"));
    ranked.sort((left, right) => ranks.get(left) - ranks.get(right));
    this.rows = this.rows.slice(0, this.#pinnedCount).concat(ranked, others);
  }

  // The filter is not sent, because the queue retains rows that no longer match it.
  async #fetchSettledRows() {
    const { isComplete } = this;
    const version = this.#settledVersion;
    const query = new URLSearchParams({ by: this.unit, ...(version && { since: version.latestId }) });
    const response = await requestJson("GET", `/api${this.datasetPath}/settled?${query}`);
    const { latest: latestId, rows, open: reopenedRows, blind_share: blindFraction } = response;
    if (reopenedRows && blindFraction !== version.blindFraction) {
      this.#settledVersion = null;
      return this.#fetchSettledRows();
    }
    if (!reopenedRows) this.#settledRows.clear();
    for (const row of reopenedRows ?? []) this.#settledRows.delete(row);
    for (const row of rows) this.#settledRows.add(row);
    if (this.#isLearning && isComplete && latestId !== (version?.latestId ?? 0)) this.#scheduleReorder();
    // Rows that are yet to be imported may have earlier decisions, which a delta would omit.
    this.#settledVersion = isComplete ? { latestId, blindFraction } : null;
  }

  async #leaseNextRow(current) {
    for (let start = this.rows.indexOf(current) + 1; start < this.rows.length; start += CANDIDATE_BATCH_SIZE) {
      const candidates = this.rows.slice(start, start + CANDIDATE_BATCH_SIZE);
      const { row } = await requestJson("POST", `/api${this.datasetPath}/queue/next`, { candidates, current, by: this.unit });
      for (const skippedRow of row === null ? candidates : candidates.slice(0, candidates.indexOf(row))) this.#skippedRows.add(skippedRow);
      this.#skippedRows.delete(row);
      if (row !== null) return this.#pinRow(row);
    }
    return undefined;
  }
}

function readCachedQueues() {
  return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "[]");
}

function cacheQueue(queue) {
  const otherQueues = readCachedQueues().filter(({ id }) => id !== queue.id);
  for (const retainedCount of [MAX_CACHED_QUEUE_COUNT - 1, 0]) {
    try {
      return sessionStorage.setItem(STORAGE_KEY, JSON.stringify([queue, ...otherQueues.slice(0, retainedCount)]));
    } catch {
      // Storage quota exceeded: retry without the older queues, then skip caching.
    }
  }
}
