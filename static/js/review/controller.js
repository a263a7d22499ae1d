// Navigation between pairs: fetches and shows the current pair, prefetches the adjacent ones, and updates the URL.
// Events: "pairchange" (pair, step or view), "statuschange", "progresschange" and "queueend".
import { clearNotice, fetchFragment, root, showNotice } from "../server.js";
import { loadThumbnails } from "../thumbnails.js";
import { PairView } from "./pair_view.js";
import { releasePreviews } from "./previews.js";
import { Queue } from "./queue.js";

// Browsers rate-limit history updates, and the key repeat of an arrow key would exceed the limit.
const URL_THROTTLE_MS = 120;
// Background work is delayed so that it does not compete with painting the requested content.
const BACKGROUND_DELAY_MS = 70;
const VIEWS = ["steps", "endings", "sheet"];

const container = document.getElementById("stage");
const { dataset: datasetName, q, sort, by } = container.dataset;
const query = new URLSearchParams(Object.entries({ q, sort, by: by === "run" ? by : "" }).filter(([, value]) => value));
export const unitQuery = by === "run" ? "by=run" : "";
const waitForPaint = () => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
const waitForBackgroundDelay = () => new Promise((resolve) => setTimeout(resolve, BACKGROUND_DELAY_MS));

class ReviewController extends EventTarget {
  // "pair", "run" (each chosen run) or "unpaired", where the only side is named "chosen".
  unit = by;
  isUnpaired = by === "unpaired";
  datasetPath = `/datasets/${encodeURIComponent(datasetName)}`;
  rowsPath = `${this.datasetPath}/${this.isUnpaired ? "runs" : "pairs"}`;
  pair = new PairView(container.querySelector(".pair"));
  queue = new Queue(this.datasetPath, query, this.pair.article.dataset.datasetId, history.state?.queue, "shared" in container.dataset);
  // The `performance.now()` at which the current pair was painted; null while a pair is loading.
  paintTime = null;
  // Maps a row to the promise of its PairView.
  #pairCache = new Map([[this.pair.row, Promise.resolve(this.pair)]]);
  #requestedRow = this.pair.row;
  // Maps a row to the decided row that the queue advanced from, so that going back skips the same rows.
  #previousRows = new Map();
  #queueRequest;
  #urlTimer;
  #urlUpdateTime = 0;

  async start() {
    this.#restoreFromUrl(this.pair);
    this.pair.render();
    this.#updateUrl("replaceState");
    addEventListener("popstate", () => this.showRow(Number(location.pathname.split("/").pop()), { fromUrl: true }));
    document.body.addEventListener("decided", () => Promise.allSettled([this.refreshStatus(), this.refreshProgress()]));
    this.#queueRequest = this.queue.loadRows().catch((error) => showNotice(error.message));
    await this.pair.decodeCurrentScreenshots();
    await this.#finishNavigation(this.pair);
    await this.refreshProgress();
  }

  async showNextRow() {
    await this.#queueRequest;
    const row = await this.queue.getNextRow(this.#requestedRow);
    this.#previousRows.delete(row);
    if (row !== undefined) await this.showRow(row);
    else if (this.#requestedRow === this.pair.row) this.dispatchEvent(new Event("queueend"));
  }

  // Skips the rows that need no further decision.
  async showNextUnsettledRow() {
    const { pair } = this;
    await this.#queueRequest;
    const row = await this.#findNextUnsettledRow(pair.row);
    if (!this.#isCurrent(pair)) return;
    if (row === undefined) return void this.dispatchEvent(new Event("queueend"));
    this.#previousRows.set(row, pair.row);
    await this.showRow(row);
  }

  async showPreviousRow() {
    await this.#queueRequest;
    const row = this.#getPreviousRow(this.#requestedRow);
    if (row !== undefined) await this.showRow(row);
  }

  async showRow(row, { fromUrl = false } = {}) {
    if (this.#urlTimer && !fromUrl) this.#updateUrl("replaceState");
    clearTimeout(this.#urlTimer);
    this.#requestedRow = row;
    this.paintTime = null;
    container.ariaBusy = "true";
    loadThumbnails([]); // Cancels the previous pair's pending thumbnails, which would delay this request.
    try {
      const pair = await this.#fetchPair(row);
      if (pair.article.dataset.datasetId !== this.queue.datasetId) return location.assign(this.#buildUrl(row));
      if (pair !== this.pair) this.#initializePair(pair);
      if (fromUrl) this.#restoreFromUrl(pair);
      await pair.decodeCurrentScreenshots();
      if (this.#requestedRow !== row) return;
      const isNewPair = pair !== this.pair;
      this.pair = pair;
      delete pair.article.dataset.paintTime;
      if (isNewPair) container.replaceChildren(pair.article);
      pair.render();
      container.ariaBusy = null;
      if (!fromUrl) this.#updateUrl(isNewPair ? "pushState" : "replaceState");
      document.title = `Row ${row} of ${datasetName} · pairsift`;
      clearNotice();
      await this.#finishNavigation(pair);
      // Not awaited: the pair accepts decisions during the refresh.
      waitForBackgroundDelay().then(() => this.refreshStatus()).catch((error) => showNotice(error.message));
    } catch (error) {
      if (this.#requestedRow !== row) return;
      this.#requestedRow = this.pair.row;
      this.paintTime = performance.now();
      container.ariaBusy = null;
      showNotice(error.message);
    }
  }

  // Calls `mutate(pair)` to change the current pair's step or view, then renders it.
  async updatePair(mutate) {
    const { pair } = this;
    mutate(pair);
    pair.render();
    clearTimeout(this.#urlTimer);
    if (performance.now() - this.#urlUpdateTime > URL_THROTTLE_MS) this.#updateUrl("replaceState");
    else this.#urlTimer = setTimeout(() => this.#updateUrl("replaceState"), URL_THROTTLE_MS);
    this.dispatchEvent(new Event("pairchange"));
    await waitForBackgroundDelay();
    if (pair !== this.pair) return;
    pair.loadThumbnails();
    await pair.decodeAdjacentScreenshots(1);
    await pair.decodeAdjacentScreenshots(-1);
  }

  // A decision can apply to several pairs, so the decision status in a cached pair may be stale.
  async refreshStatus(pair = this.pair) {
    const requestTime = performance.now();
    const fragment = await fetchFragment(`${this.rowsPath}/${pair.row}/standing?${unitQuery}`);
    // Responses can arrive out of order, and an earlier one must not replace a later one.
    if (requestTime < pair.statusTime) return;
    pair.statusTime = requestTime;
    for (const slot of fragment.querySelectorAll("[data-slot]")) {
      const currentSlot = pair.article.querySelector(`[data-slot=${slot.dataset.slot}]`);
      if (currentSlot && !currentSlot.isEqualNode(slot)) currentSlot.replaceWith(slot);
    }
    pair.renderNoteMarkers();
    this.dispatchEvent(new Event("statuschange"));
  }

  async refreshProgress() {
    await this.#queueRequest;
    await this.queue.refreshSettledRows();
    this.dispatchEvent(new Event("progresschange"));
  }

  #getPreviousRow(row) {
    return this.#previousRows.get(row) ?? this.queue.getPreviousRow(row);
  }

  async #findNextUnsettledRow(startRow) {
    let row = await this.queue.getNextRow(startRow);
    while (row !== undefined && this.queue.isSettled(row)) {
      const { rows } = this.queue;
      const position = rows.indexOf(row);
      const index = rows.findIndex((candidate, index) => index > position && !this.queue.isSettled(candidate));
      // On a shared server, `getNextRow` also skips the rows that other curators have leased.
      row = index < 0 ? undefined : await this.queue.getNextRow(rows[index - 1]);
    }
    return row;
  }

  #isCurrent(pair) {
    return pair === this.pair && this.#requestedRow === pair.row;
  }

  async #finishNavigation(pair) {
    this.dispatchEvent(new Event("pairchange"));
    this.dispatchEvent(new Event("progresschange"));
    pair.renderNoteMarkers();
    await waitForPaint();
    if (!this.#isCurrent(pair)) return;
    this.paintTime = performance.now();
    pair.article.dataset.paintTime = this.paintTime;
    this.#prefetchAround(pair).catch(() => {}); // A failed prefetch is retried on navigation.
  }

  async #prefetchAround(pair) {
    await waitForBackgroundDelay();
    if (pair !== this.pair) return;
    pair.loadThumbnails();
    await this.#queueRequest;
    const [nextRow, previousRow] = [await this.queue.getNextRow(pair.row), this.#getPreviousRow(pair.row)];
    // On a shared server, looking further would move this curator's leases.
    const unsettledRow = this.queue.isShared ? nextRow : await this.#findNextUnsettledRow(pair.row);
    this.#evictPairsExcept([pair.row, this.pair.row, unsettledRow, nextRow, previousRow, this.#requestedRow]);
    const prefetchRow = async (row) => {
      const nextPair = row !== undefined && (await this.#fetchPair(row));
      if (!nextPair || nextPair === this.pair) return;
      this.#initializePair(nextPair);
      await nextPair.decodeCurrentScreenshots();
    };
    const tasks = [
      () => prefetchRow(unsettledRow),
      () => prefetchRow(nextRow),
      () => pair.decodeAdjacentScreenshots(1),
      () => pair.decodeEndingScreenshots(),
      () => pair.decodeAdjacentScreenshots(-1),
      () => previousRow !== undefined && this.#fetchPair(previousRow),
    ];
    for (const task of tasks) if (this.#isCurrent(pair)) await task();
  }

  #evictPairsExcept(rows) {
    for (const [row, request] of this.#pairCache) {
      if (rows.includes(row)) continue;
      this.#pairCache.delete(row);
      request.then(({ article }) => releasePreviews(article), () => {});
    }
  }

  #initializePair(pair) {
    pair.resetSelection();
    // The selected view persists across pairs.
    pair.view = this.pair.view;
  }

  #fetchPair(row) {
    if (!this.#pairCache.has(row)) {
      const request = fetchFragment(`${this.rowsPath}/${row}?${query}`).then((fragment) => new PairView(fragment.querySelector(".pair")));
      request.catch(() => this.#pairCache.delete(row));
      this.#pairCache.set(row, request);
    }
    return this.#pairCache.get(row);
  }

  // The `step` parameter is 1-based, with an optional side: step=4 or step=rejected-4.
  #restoreFromUrl(pair) {
    const parameters = new URLSearchParams(location.search);
    const [, side = "chosen", stepNumber] = parameters.get("step")?.match(/^(?:(chosen|rejected)-)?(\d+)$/) ?? [];
    pair.resetSelection();
    if (stepNumber) pair.selectStep(side, stepNumber - 1);
    if (VIEWS.includes(parameters.get("view"))) pair.view = parameters.get("view");
  }

  #buildUrl(row, parameters = {}) {
    return `${root}${this.rowsPath}/${row}?${new URLSearchParams([...query, ...Object.entries(parameters)])}`;
  }

  #updateUrl(historyMethod) {
    const { row, side, activeStep, view } = this.pair;
    const parameters = { step: (side === "chosen" ? "" : `${side}-`) + (activeStep + 1), ...(view !== "steps" && { view }) };
    clearTimeout(this.#urlTimer);
    this.#urlTimer = undefined;
    this.#urlUpdateTime = performance.now();
    history[historyMethod]({ queue: this.queue.id }, "", this.#buildUrl(row, parameters));
  }
}

export const controller = new ReviewController();
