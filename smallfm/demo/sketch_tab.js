import { getElement } from "../player/dom.js";
import { Player } from "../player/player.js";
import { PointerController } from "./pointer_controller.js";
import { createBundleSource, downloadFile, postJson } from "./requests.js";
import { SourceLoader } from "./source_loader.js";
import { UndoHistory, UploadStore, ViewSettings, getRewardKey } from "./storage.js";
import { TableControls, fillSelect } from "./table_controls.js";

const MAX_STORED_REWARDS = 16;

/** No request is sent until the tab is visible. @param {HTMLElement} root */
export function startSketchTab(root) {
  const observer = new ResizeObserver(() => {
    if (!root.clientWidth) return;
    observer.disconnect();
    new SketchTab(root).update();
  });
  observer.observe(root);
}

/** The "Your own" tab. Each action edits the history, and `update` renders the result. */
export class SketchTab {
  /** @param {HTMLElement} root */
  constructor(root) {
    this.root = root;
    /** @type {SketchConfig} */
    this.config = JSON.parse(root.dataset.config ?? "");
    this.history = new UndoHistory();
    this.settings = new ViewSettings();
    this.uploads = new UploadStore([...this.history.undoStack, this.history.current].map(({ table }) => table?.id));
    this.player = new Player(root, createBundleSource("own-slides"));
    this.pointer = new PointerController(this.player.stage, this);
    this.tableControls = new TableControls(this);
    this.sourceLoader = new SourceLoader(this);
    this.narrowViewport = matchMedia("(max-width: 560px)");
    /** The current source's description, or null while it loads. @type {SourceDescription | null} */
    this.latestDescription = null;
    /** The last description without an error, which the figure shows. @type {SourceDescription} */
    this.description = {};
    /** The keys in `work.rewards` that may hold that description's reward. It is saved under the first. */
    this.rewardKeys = [getRewardKey(this.work)];
    this.pen = Object.keys(this.config.penColours)[0];
    getElement(root, "[name=lambda]").value = this.settings.values.lambda ?? this.player.values.lambda;
    this.addListeners();
  }

  get work() {
    return this.history.current;
  }

  get tool() {
    const { tool } = this.settings.values;
    return tool === "compare" || (tool === "draw" && this.work.kind === "drawing") ? tool : "bumps";
  }

  /** Each source has its own reward, whose coordinates are meaningless for other points. @returns {RewardSpec} */
  get reward() {
    return this.rewardKeys.map((key) => this.work.rewards[key]).find(Boolean) ?? { bumps: null, choices: [] };
  }

  /** Default bumps would outweigh the preferences, so unmoved ones apply only while there are none. @returns {Point[]} */
  get bumps() {
    const { bumps, choices } = this.reward;
    const defaults = new Set((this.reward.defaultBumps ?? this.description.bumps)?.map(String));
    return (bumps ?? this.description.bumps ?? []).filter((point) => !choices.length || !defaults.has(String(point)));
  }

  /** The index of the selected class's sketch. Sketch 0 has all classes. */
  get sketchIndex() {
    return Math.max(this.description.sketches?.findIndex(({ name }) => name === this.work.label) ?? 0, 0);
  }

  get sketch() {
    return this.description.sketches?.[this.sketchIndex] ?? null;
  }

  /** The next two points to compare. */
  get pair() {
    const [{ sketch }, indexPairs] = [this, this.description.questions?.[this.sketchIndex]];
    if (!sketch || !indexPairs?.length) return [];
    return indexPairs[this.reward.choices.length % indexPairs.length].map((index) => sketch.points[index]);
  }

  get typedWord() {
    return this.getControl("word").value.trim().replace(/\s+/g, " ");
  }

  /** @param {string} name @returns {any} */
  getControl(name) {
    return getElement(this.root, `#own-${name}`);
  }

  addListeners() {
    /** @type {Record<string, () => void>} */
    const clickHandlers = {
      undo: () => this.navigateHistory("undo"),
      redo: () => this.navigateHistory("redo"),
      erase: () => this.editWork({ strokes: [], rewards: this.omitRewards(["drawing"]) }),
      add: () => this.addBump(this.findFarthestPoint()),
      remove: () => this.removeBump(this.pointer.selectedBumpIndex),
      flatten: () => this.setBumps([]),
      a: () => this.addPreference(0),
      b: () => this.addPreference(1),
      forget: () => this.editWork({ rewards: this.mergeReward({ choices: [] }) }),
      download: () => this.downloadArchive(),
    };
    for (const [name, handler] of Object.entries(clickHandlers)) this.getControl(name).addEventListener("click", handler);
    this.player.form.addEventListener("click", ({ target }) => {
      const { kind, tool, pen } = /** @type {HTMLElement} */ (target).dataset;
      if (tool || kind === "drawing") this.settings.update({ tool: tool ?? "draw" });
      this.pen = pen ?? this.pen;
      if (kind || tool || pen) this.editWork(kind ? { kind } : {});
    });
    this.getControl("word").addEventListener("input", () => {
      if (this.typedWord) this.editWork({ word: this.typedWord }, "typing");
    });
    this.getControl("class").addEventListener("change", () => {
      this.editWork({ label: this.description.sketches?.[this.getControl("class").selectedIndex].name });
    });
    // A hidden browser tab syncs only when it is shown, so that the server solves for one tab only.
    const syncWork = () => !document.hidden && this.history.loadIfChanged() && this.update();
    for (const type of ["storage", "focus", "pageshow", "visibilitychange"]) window.addEventListener(type, syncWork);
    document.addEventListener("keydown", (event) => {
      const isTyping = /** @type {Element} */ (event.target).matches("[type=text]");
      if (isTyping || !this.root.clientWidth || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
      event.preventDefault();
      this.navigateHistory(event.shiftKey ? "redo" : "undo");
    });
    this.narrowViewport.addEventListener("change", () => this.update());
    this.root.addEventListener("bundlechange", () => this.renderDownload());
    this.root.addEventListener("viewchange", () => this.settings.update({ lambda: this.player.values.lambda }));
  }

  /** @param {Partial<Work>} fields */
  editWork(fields, gesture = "") {
    this.history.applyEdit(fields, gesture);
    this.update();
  }

  /** @param {"undo" | "redo"} direction */
  navigateHistory(direction) {
    this.history.navigate(direction);
    this.update();
  }

  /** `work.rewards` without `keys`. @param {string[]} keys */
  omitRewards(keys) {
    return Object.fromEntries(Object.entries(this.work.rewards).filter(([key]) => !keys.includes(key)));
  }

  /** `work.rewards` with the displayed reward updated, and the least recently edited ones evicted. @param {Partial<RewardSpec>} fields */
  mergeReward(fields) {
    const others = Object.entries(this.omitRewards(this.rewardKeys)).slice(1 - MAX_STORED_REWARDS);
    return { ...Object.fromEntries(others), [this.rewardKeys[0]]: { ...this.reward, ...fields } };
  }

  /** @param {Point[]} bumps */
  setBumps(bumps, gesture = "") {
    this.editWork({ rewards: this.mergeReward({ bumps, defaultBumps: this.reward.defaultBumps ?? this.description.bumps }) }, gesture);
  }

  /** The sketch's point that is farthest from its nearest bump. */
  findFarthestPoint() {
    const [{ bumps }, points] = [this, this.sketch?.points ?? [[0, 0]]];
    const distances = points.map(([x, y]) => Math.min(...bumps.map(([bumpX, bumpY]) => Math.hypot(x - bumpX, y - bumpY))));
    return this.pointer.clampPoint(points[distances.indexOf(Math.max(...distances))]);
  }

  /** @param {Point} point */
  addBump(point) {
    const { maxBumps } = this.config;
    if (this.bumps.length >= maxBumps) return this.showError(`The page takes up to ${maxBumps} bumps.`);
    this.setBumps([...this.bumps, point]);
    this.pointer.focusBump(this.bumps.length - 1);
  }

  /** @param {number} index @param {Point} point */
  moveBump(index, point, gesture = "") {
    this.setBumps(this.bumps.with(index, point), gesture);
  }

  /** @param {number} index */
  removeBump(index) {
    this.setBumps(this.bumps.toSpliced(index, 1));
    this.pointer.focusBump(Math.min(index, this.bumps.length - 1));
  }

  /** @param {number} winnerIndex into `pair` */
  addPreference(winnerIndex) {
    const [{ pair }, { choices }, { maxChoices }] = [this, this.reward, this.config];
    if (choices.length >= maxChoices) return this.showError(`The page takes up to ${maxChoices} answers.`);
    this.editWork({ rewards: this.mergeReward({ choices: [...choices, [...pair[winnerIndex], ...pair[1 - winnerIndex]]] }) });
  }

  /** @param {Stroke} stroke */
  addStroke(stroke) {
    const strokes = [...this.work.strokes, stroke];
    const pointCount = strokes.reduce((sum, { points }) => sum + points.length, 0);
    if (strokes.length > this.config.maxStrokes || pointCount > this.config.maxStrokePoints) {
      return this.showError("The drawing is full. Undo a stroke, or clear it.");
    }
    // Pin the first stroke's default bumps, so that later strokes do not move them.
    const { bumps } = this.description;
    const rewards = bumps && !this.reward.bumps ? this.mergeReward({ bumps, defaultBumps: bumps }) : this.work.rewards;
    this.editWork({ strokes, label: null, rewards });
  }

  downloadArchive() {
    const [{ bumps }, { choices }, fileName] = [this, this.reward, this.player.displayed?.bundle.training?.file ?? ""];
    const sendRequest = async () => postJson("own-bundle", { source: await this.sourceLoader.readSource(), bumps, choices });
    downloadFile(this.player, this.getControl("download"), fileName, sendRequest);
  }

  /** @param {string} message */
  showError(message) {
    this.player.setFormError(message);
    this.renderControls();
  }

  /** Update the figure and the controls from the current work. */
  update() {
    this.latestDescription = this.sourceLoader.getOrRequestDescription();
    if (this.latestDescription && !this.latestDescription.error) {
      this.description = this.latestDescription;
      // Different sources can give the same points, such as a table's guessed columns and the same ones by name.
      const { pointsHash } = this.description;
      this.rewardKeys = [...(pointsHash ? [pointsHash] : []), getRewardKey(this.work)];
    }
    if (this.latestDescription) {
      const layout = this.narrowViewport.matches ? "single" : "pair";
      this.player.extraValues = { sketch: this.sketch, layout, bumps: this.bumps, choices: this.reward.choices };
      this.player.update();
    }
    this.renderControls();
  }

  renderControls() {
    const { root, work, tool, pair, bumps, reward, history } = this;
    root.dataset.activeTool = tool;
    for (const [name, value] of Object.entries({ kind: work.kind, tool, pen: this.pen })) {
      for (const button of root.querySelectorAll(`[data-${name}]`)) button.ariaPressed = String(button.getAttribute(`data-${name}`) === value);
      for (const panel of root.querySelectorAll(`[data-of-${name}]`)) panel.toggleAttribute("hidden", panel.getAttribute(`data-of-${name}`) !== value);
    }
    this.pointer.setOverlay({
      bumps: tool === "bumps" ? bumps : [],
      pair: tool === "compare" ? pair : [],
      strokes: tool === "draw" ? work.strokes : [],
    });
    const choiceCount = reward.choices.length;
    const enabledByName = {
      undo: history.undoStack.length,
      redo: history.redoStack.length,
      erase: work.strokes.length,
      remove: this.pointer.selectedBumpIndex >= 0,
      flatten: bumps.length,
      a: pair.length,
      b: pair.length,
      forget: choiceCount,
    };
    for (const [name, isEnabled] of Object.entries(enabledByName)) this.getControl(name).disabled = !isEnabled;
    this.getControl("forget").textContent = `Clear ${choiceCount || ""} answer${choiceCount === 1 ? "" : "s"}`;
    const isRetyping = !this.typedWord && document.activeElement === this.getControl("word");
    if (this.typedWord !== work.word && !isRetyping) this.getControl("word").value = work.word;
    this.getControl("problem").textContent = this.latestDescription?.error ?? "";
    if (this.latestDescription) this.renderLists(this.latestDescription);
    this.renderDownload();
  }

  /** @param {SourceDescription} description */
  renderLists({ lists, notes }) {
    this.tableControls.renderLists(lists);
    const classes = (this.description.sketches ?? []).map(({ name }, index) => [String(index), name ?? "all classes"]);
    fillSelect(this.getControl("class"), classes, String(this.sketchIndex));
    this.getControl("notes").textContent = notes?.join(" ") ?? "";
  }

  /** The download is enabled only while the figure shows the current work, so that the two match. */
  renderDownload() {
    const training = this.player.displayed?.bundle.training;
    const isCurrent = this.latestDescription === this.description && this.player.isUpToDate;
    this.getControl("download").disabled = !(isCurrent && training);
    const [element, commands] = [getElement(this.root, "[data-text=command]"), training?.commands ?? ""];
    if (element.textContent !== commands) element.textContent = commands;
  }
}
