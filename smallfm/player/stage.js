import { getElement } from "./dom.js";
import { Painter } from "./painter.js";

const HIT_RADIUS = 0.04; // as a fraction of a panel's side
const MAX_FRAME_SECONDS = 0.1;
const MAX_PIXEL_RATIO = 2;

/** The canvas, its clock and its particle selection. `root` receives "clockchange" on play, pause and seek. */
export class Stage {
  /** @param {HTMLElement} root @param {Theme} theme @param {number} minFontSize */
  constructor(root, theme, minFontSize) {
    this.root = root;
    this.theme = theme;
    this.minFontSize = minFontSize;
    /** @type {HTMLCanvasElement} */
    this.canvas = getElement(root, "canvas");
    this.backgroundCanvas = document.createElement("canvas");
    /** @type {HTMLInputElement} */
    this.timeSlider = getElement(root, ".time");
    /** @type {HTMLButtonElement} */
    this.playButton = getElement(root, ".play");
    /** @type {FrameBundle | null} */
    this.bundle = null;
    /** Null until the next frame lays out the canvas. @type {Arrangement | null} */
    this.arrangement = null;
    /** Particle indices. `hovered` takes precedence. @type {Record<"hovered" | "pinned", number | null>} */
    this.selection = { hovered: null, pinned: null };
    this.isSelectionEnabled = true;
    /** Called after each frame is painted. @type {(context: CanvasRenderingContext2D) => void} */
    this.paintOverlay = () => {};
    this.t = +this.timeSlider.value;
    this.elapsedSeconds = 0;
    this.previousTimestamp = 0;
    this.frameRequest = 0;
    this.isVisible = false;
    this.playing = this.playButton.getAttribute("aria-pressed") === "true";
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) this.setPlaying(false);
    else if (this.playing) this.t = 0;
    this.addListeners();
  }

  addListeners() {
    this.playButton.addEventListener("click", () => this.setPlaying(!this.playing));
    this.timeSlider.addEventListener("input", () => this.seek(+this.timeSlider.value));
    this.canvas.addEventListener("pointermove", (event) => this.selectParticle("hovered", this.findParticle(event)));
    this.canvas.addEventListener("pointerleave", () => this.selectParticle("hovered", null));
    this.canvas.addEventListener("click", (event) => this.selectParticle("pinned", this.selection.hovered ?? this.findParticle(event)));
    this.canvas.addEventListener("keydown", (event) => {
      const step = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1 }[event.key];
      const count = this.bundle?.panels.flat().find(({ kind }) => kind === "SelectedPath")?.values.shape[1];
      if (event.key === "Escape") this.selectParticle("pinned", null);
      if (!step || !count || !this.isSelectionEnabled) return;
      event.preventDefault();
      this.selectParticle("pinned", ((this.selection.pinned ?? -1) + step + count) % count);
    });
    new ResizeObserver(() => this.invalidateLayout()).observe(this.root);
    new IntersectionObserver((entries) => {
      this.isVisible = entries[entries.length - 1].isIntersecting;
      this.requestFrame();
    }).observe(this.canvas);
  }

  /** Replace the bundle without resetting the clock. @param {FrameBundle} bundle */
  setBundle(bundle) {
    this.bundle = bundle;
    this.canvas.setAttribute("aria-label", `Particles flowing from noise: ${bundle.description}`);
    this.invalidateLayout();
  }

  /** @param {boolean} playing */
  setPlaying(playing) {
    this.playing = playing;
    this.playButton.setAttribute("aria-pressed", String(playing));
    if (this.bundle) this.elapsedSeconds = this.t < 1 ? (1 - (1 - this.t) ** (1 / this.bundle.easing)) * this.bundle.seconds : 0;
    // Round t to the slider's step, so that a link or a download reproduces the paused frame.
    if (!playing) this.t = +this.timeSlider.value;
    this.root.dispatchEvent(new Event("clockchange", { bubbles: true }));
    this.requestFrame();
  }

  /** Pause at time `t`. @param {number} t */
  seek(t) {
    this.timeSlider.value = String(t);
    this.setPlaying(false);
  }

  /** @param {"hovered" | "pinned"} mode @param {number | null} index */
  selectParticle(mode, index) {
    this.selection[mode] = this.isSelectionEnabled ? index : null;
    this.requestFrame();
  }

  /** The panel under the pointer, and the pointer's position in it from 0 to 1. @param {MouseEvent} event */
  locatePointer({ clientX, clientY }) {
    if (!this.arrangement) return null;
    const { size, panel_size: panelSize, panel_origins: panelOrigins } = this.arrangement;
    const { left, bottom, width } = this.canvas.getBoundingClientRect();
    const scale = size[0] / width;
    const positions = panelOrigins.map(([x, y], panel) => ({
      panel,
      x: (scale * (clientX - left) - x) / panelSize,
      y: (scale * (bottom - clientY) - y) / panelSize,
    }));
    return positions.find(({ x, y }) => Math.min(x, y) >= 0 && Math.max(x, y) <= 1) ?? null;
  }

  /** The index of the nearest particle within `HIT_RADIUS` of the pointer. @param {MouseEvent} event */
  findParticle(event) {
    const pointer = this.locatePointer(event);
    const layer = pointer && this.bundle?.panels[pointer.panel].findLast(({ kind }) => kind === "SelectedPath");
    if (!pointer || !layer || !this.bundle) return null;
    const points = new Painter(this.bundle, this.theme, this.t, null).interpolateArray(layer.values);
    const distances = Array.from({ length: points.length / 2 }, (_, i) => Math.hypot(points[2 * i] - pointer.x, points[2 * i + 1] - pointer.y));
    const nearest = distances.reduce((best, distance, i) => (distance < distances[best] ? i : best), 0);
    return distances[nearest] < HIT_RADIUS ? nearest : null;
  }

  /** Make the next frame select an arrangement and repaint the background. */
  invalidateLayout() {
    this.arrangement = null;
    this.requestFrame();
  }

  requestFrame() {
    this.frameRequest ||= requestAnimationFrame((timestamp) => this.advanceFrame(timestamp));
  }

  /** @param {number} timestamp in milliseconds */
  advanceFrame(timestamp) {
    const deltaSeconds = this.previousTimestamp ? Math.min((timestamp - this.previousTimestamp) / 1000, MAX_FRAME_SECONDS) : 0;
    const isRunning = this.playing && this.isVisible;
    this.frameRequest = 0;
    this.previousTimestamp = isRunning ? timestamp : 0;
    if (!this.bundle || !this.root.clientWidth) return;
    if (isRunning) {
      const { seconds, hold, easing } = this.bundle;
      this.elapsedSeconds = (this.elapsedSeconds + deltaSeconds) % (seconds + hold);
      this.t = 1 - Math.max(1 - this.elapsedSeconds / seconds, 0) ** easing;
      this.timeSlider.value = String(this.t);
      this.requestFrame();
    }
    this.paintFrame(this.bundle);
  }

  /** @param {FrameBundle} bundle */
  paintFrame(bundle) {
    const painter = new Painter(bundle, this.theme, this.t, this.selection.hovered ?? this.selection.pinned ?? bundle.selected_index);
    const [context, backgroundContext] = [this.canvas, this.backgroundCanvas].map((canvas) => canvas.getContext("2d", { alpha: false }));
    if (!context || !backgroundContext) return;
    if (!this.arrangement) {
      this.arrangement = this.fitArrangement(bundle.arrangements);
      painter.paint(backgroundContext, this.arrangement, false);
    }
    context.drawImage(this.backgroundCanvas, 0, 0);
    painter.paint(context, this.arrangement, true);
    this.paintOverlay(context);
    Object.assign(this.canvas.dataset, { lam: bundle.lam, time: String(this.t) });
  }

  /** Select the widest arrangement whose text reaches `minFontSize`, and resize the canvases to it. @param {Arrangement[]} arrangements */
  fitArrangement(arrangements) {
    // The stylesheet sets --bounded where the stage has a fixed height.
    const isBounded = getComputedStyle(this.root).getPropertyValue("--bounded");
    const maxHeight = isBounded ? this.root.clientHeight - getElement(this.root, ".clock").offsetHeight : Infinity;
    /** @param {Arrangement} arrangement */
    const getScale = ({ size }) => Math.min(this.root.clientWidth / size[0], maxHeight / size[1]);
    /** @param {Arrangement} arrangement */
    const getMinFontSize = (arrangement) => getScale(arrangement) * Math.min(...arrangement.texts.map(({ size }) => size));
    const best = arrangements.find((arrangement) => getMinFontSize(arrangement) >= this.minFontSize - 0.01)
      ?? arrangements.reduce((a, b) => (getMinFontSize(b) > getMinFontSize(a) ? b : a));
    const cssWidth = Math.max(Math.floor(getScale(best) * best.size[0] + 0.01), 1);
    const width = Math.round(cssWidth * Math.min(devicePixelRatio, MAX_PIXEL_RATIO));
    const height = Math.round((width * best.size[1]) / best.size[0]);
    this.canvas.style.width = `${cssWidth}px`;
    for (const canvas of [this.canvas, this.backgroundCanvas]) {
      if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    }
    return best;
  }
}
