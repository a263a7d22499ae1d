// The DOM and selection state of a pair: the active side, each side's current step, and the view.
import { createElement } from "../server.js";
import { loadThumbnails } from "../thumbnails.js";
import { loadPreview } from "./previews.js";

// Consecutive pages overlap.
const PAGE_FRACTION = 0.85;
const RELATION_LABELS = {
  same: "= same action",
  divergence: "▼ the sides part here",
  different: "≠ differs",
  unmatched: "only on this side",
  gap: "no step to match here",
  ended: "this run has ended",
};

export class PairView {
  // The `performance.now()` at which the displayed decision status was requested.
  statusTime = 0;

  constructor(article) {
    this.article = article;
    this.row = Number(article.dataset.row);
    this.identity = article.dataset.identity;
    this.sides = [...article.querySelectorAll(".side-head")].map((header) => header.dataset.side);
    this.steps = this.#mapSides((side) => [...article.querySelectorAll(`.step[data-side=${side}]`)]);
    this.tiles = this.#mapSides((side) => [...article.querySelectorAll(`.timeline .tile.${side}`)]);
    this.columns = [...article.querySelectorAll(".column")];
    // For each side, the alignment column index of each step.
    this.stepColumns = this.#mapSides((side) => this.tiles[side].map((tile) => Number(tile.parentElement.dataset.column)));
    for (const screenshot of article.querySelectorAll(".shot")) screenshot.style.setProperty("--ratio", screenshot.dataset.ratio);
    this.resetSelection();
  }

  resetSelection() {
    this.side = "chosen";
    this.isLinked = true;
    this.view = "steps";
    this.article.classList.remove("unfolded");
    this.selectInitialColumn();
  }

  get isUnfolded() {
    return this.article.classList.contains("unfolded");
  }

  get activeStep() {
    return this.currentSteps[this.side];
  }

  // The active side's step in the current view.
  get displayedStep() {
    return this.view === "endings" ? this.steps[this.side].length - 1 : this.activeStep;
  }

  selectColumn(index) {
    this.columnIndex = Math.max(0, Math.min(index, this.columns.length - 1));
    // A side with a gap in this column shows its next step, whose screenshot is its current state, or else its last step.
    this.currentSteps = this.#mapSides((side) => {
      const step = this.stepColumns[side].findIndex((column) => column >= this.columnIndex);
      return step < 0 ? this.steps[side].length - 1 : step;
    });
    if (!this.#hasStepInColumn(this.side)) this.side = this.sides.find((side) => this.#hasStepInColumn(side)) ?? this.side;
  }

  // Selects the divergence step's column, or the last column if the sides do not diverge.
  selectInitialColumn() {
    this.selectColumn(Number(this.article.dataset.initialColumn));
  }

  selectStep(side, step) {
    if (this.stepColumns[side]?.[step] === undefined) return;
    this.side = side;
    if (this.isLinked) return this.selectColumn(this.stepColumns[side][step]);
    this.currentSteps[side] = step;
    this.columnIndex = this.stepColumns[side][step];
  }

  // `offset` is ±1, or ±Infinity for the first or last step. `activeSideOnly` follows the active side's steps even if linked.
  moveBy(offset, { activeSideOnly = false } = {}) {
    if (this.isLinked && !activeSideOnly) {
      this.selectColumn(this.#findAdjacentIndex(this.columns, this.columnIndex, offset, "folded"));
    } else {
      this.selectStep(this.side, this.#findAdjacentIndex(this.tiles[this.side], this.activeStep, offset, "repeat"));
    }
  }

  selectSide(side) {
    if (!this.steps[side]?.length) return;
    this.side = side;
    if (!this.isLinked) this.columnIndex = this.stepColumns[side][this.activeStep];
  }

  toggleLink() {
    this.isLinked = !this.isLinked;
    if (this.isLinked) this.selectColumn(this.columnIndex);
  }

  // Returns the screenshot element that `side` displays in the current view, or null.
  getScreenshot(side = this.side) {
    const container = this.view === "endings" ? this.article.querySelector(`.ending.${side}`) : this.#getCurrentStepElement(side);
    return container?.querySelector(".shot") ?? null;
  }

  decodeCurrentScreenshots() {
    return Promise.all(this.sides.map((side) => loadPreview(this.getScreenshot(side))));
  }

  // Decodes the screenshots that `moveBy(offset)` would display, without changing the selection.
  decodeAdjacentScreenshots(offset) {
    const { columnIndex, currentSteps, side: activeSide } = this;
    this.currentSteps = { ...currentSteps };
    this.moveBy(offset);
    const screenshots = this.sides.map((side) => this.#getCurrentStepElement(side)?.querySelector(".shot"));
    Object.assign(this, { columnIndex, currentSteps, side: activeSide });
    return Promise.all(screenshots.map(loadPreview));
  }

  decodeEndingScreenshots() {
    return Promise.all([...this.article.querySelectorAll(".ending .shot")].map(loadPreview));
  }

  render() {
    const { article } = this;
    article.dataset.view = this.view;
    if (this.view === "sheet") this.#renderContactSheet();
    for (const element of article.querySelectorAll(".current:not(.ending *), .active")) element.classList.remove("current", "active", "unaligned");
    for (const element of article.querySelectorAll(`[data-column="${this.columnIndex}"]`)) element.classList.add("current");
    article.querySelector(`.side-head.${this.side}`).classList.add("active");
    for (const side of this.sides) this.#renderSide(side);
    this.#positionDivergenceStep();
    // Deferred to the next frame to avoid a forced synchronous layout.
    requestAnimationFrame(() => this.#scrollToCurrentStep());
  }

  renderNoteMarkers() {
    for (const tile of this.article.querySelectorAll(".noted")) tile.classList.remove("noted");
    for (const { dataset } of this.article.querySelectorAll(".note")) this.tiles[dataset.goSide][dataset.goStep]?.classList.add("noted");
  }

  // Loads in order of distance from the current column.
  loadThumbnails() {
    const getDistance = (column) => Math.abs(column.dataset.column - this.columnIndex);
    const columns = this.columns.filter((column) => this.isUnfolded || !column.matches(".folded:not(.current)")).sort((a, b) => getDistance(a) - getDistance(b));
    const containers = [...this.article.querySelectorAll(this.view === "sheet" ? ".sheet" : ".step.current"), ...columns];
    loadThumbnails(containers.flatMap((container) => [...container.querySelectorAll("img[data-src]")]));
  }

  // Scrolls the current view's text by `pageCount` pages.
  scrollText(pageCount) {
    for (const element of this.article.querySelectorAll(".transcript, .sheet, .step.current .step-text")) {
      element.scrollBy({ top: pageCount * element.clientHeight * PAGE_FRACTION });
    }
  }

  #renderSide(side) {
    const step = this.#getCurrentStepElement(side);
    if (!step) return;
    const relation = this.#getRelation(side);
    const isUnaligned = relation === "gap" || relation === "ended";
    step.classList.add("current");
    step.classList.toggle("unaligned", isUnaligned);
    const label = step.querySelector(".relation");
    label.textContent = RELATION_LABELS[relation] ?? "";
    label.dataset.relation = relation;
    if (this.view === "steps") loadPreview(step.querySelector(".shot"));
    if (isUnaligned) return;
    for (const tile of this.article.querySelectorAll(`.tile.${side}[data-go-step="${this.currentSteps[side]}"]`)) tile.classList.add("current");
  }

  // In a transcript, one side's divergence step can be aligned with a later column. While the divergence is selected,
  // it swaps cells with its placeholder, so that the two steps to compare are adjacent.
  #positionDivergenceStep() {
    const placeholder = this.article.querySelector(".step-placeholder");
    if (!placeholder) return;
    const { goSide: side, goStep: stepIndex } = placeholder.dataset;
    const step = this.steps[side][stepIndex];
    const isSwapped = step.parentElement.matches(".divergence");
    if (isSwapped === (this.#getRelation(side) === "divergence")) return;
    const marker = new Comment();
    step.replaceWith(marker);
    placeholder.replaceWith(step);
    marker.replaceWith(placeholder);
  }

  // Returns a key of RELATION_LABELS, or "" if the sides are not compared.
  #getRelation(side) {
    if (!this.isLinked || this.sides.length === 1) return "";
    if (this.stepColumns[side].at(-1) < this.columnIndex) return "ended";
    const column = this.columns[this.columnIndex];
    // Takes precedence over a gap, because this side's next action is the one to compare.
    if (column.matches(".divergence")) return "divergence";
    if (!this.#hasStepInColumn(side)) return "gap";
    if (column.matches(".same")) return "same";
    return this.sides.every((otherSide) => this.#hasStepInColumn(otherSide)) ? "different" : "unmatched";
  }

  #scrollToCurrentStep() {
    for (const element of this.article.querySelectorAll(".column.current, .turn.current, .sheet .tile.current")) {
      element.scrollIntoView({ block: "nearest", inline: "nearest" });
    }
  }

  #renderContactSheet() {
    const sheet = this.article.querySelector(".sheet");
    if (sheet.childElementCount) return;
    const createFigure = (tile) => {
      const className = tile.parentElement.matches(".divergence") ? "divergence" : "";
      return createElement("figure", { className }, tile.cloneNode(true), createElement("figcaption", {}, tile.title));
    };
    sheet.append(...this.sides.map((side) => createElement("div", {}, ...this.tiles[side].map(createFigure))));
  }

  #getCurrentStepElement(side) {
    return this.steps[side][this.currentSteps[side]];
  }

  #hasStepInColumn(side) {
    return this.stepColumns[side][this.currentSteps[side]] === this.columnIndex;
  }

  // Skips elements with `foldedClass` unless the pair is unfolded. Returns `startIndex` if there is no adjacent element.
  #findAdjacentIndex(elements, startIndex, offset, foldedClass) {
    if (!Number.isFinite(offset)) return offset < 0 ? 0 : elements.length - 1;
    let index = startIndex + offset;
    while (elements[index] && !this.isUnfolded && elements[index].classList.contains(foldedClass)) index += offset;
    return elements[index] ? index : startIndex;
  }

  #mapSides(getValue) {
    return Object.fromEntries(this.sides.map((side) => [side, getValue(side)]));
  }
}
