/** @import { Stage } from "../player/stage.js" */
/** @import { SketchTab } from "./sketch_tab.js" */

const EDITABLE_VIEW_FRACTION = 0.96; // so that no marker is dragged out of view
const ARROW_KEY_STEP = 0.04;
const DRAG_THRESHOLD_PIXELS = 4;
const MIN_STROKE_STEP = 0.01;
const STROKE_WIDTH = 1 / 110; // as a fraction of the panel's size
const POINTER_END_EVENTS = /** @type {const} */ (["pointerup", "pointercancel"]);

/**
 * @typedef {object} Overlay the editable items that are drawn over the figure
 * @property {Point[]} bumps
 * @property {Point[]} pair the two points to compare
 * @property {Stroke[]} strokes
 */

/** Handles mouse, touch and keyboard input on the figure, and renders the overlay. */
export class PointerController {
  /** @param {Stage} stage @param {SketchTab} tab */
  constructor(stage, tab) {
    this.stage = stage;
    this.tab = tab;
    /** @type {Overlay} */
    this.overlay = { bumps: [], pair: [], strokes: [] };
    this.selectedBumpIndex = -1;
    /** @type {{pointerId: number, panel: number, stroke: Stroke} | null} */
    this.activeStroke = null;
    /** `point` is null until the pointer passes the threshold. @type {{index: number, startPoint: Point, startPixel: number[], point: Point | null} | null} */
    this.activeDrag = null;
    /** The arrangement for which the markers were last positioned. @type {Arrangement | null} */
    this.markerArrangement = null;
    /** Keyed by "<kind> <index> <panel, counted from the last>". @type {Map<string, HTMLButtonElement>} */
    this.markers = new Map();
    stage.isSelectionEnabled = false;
    stage.paintOverlay = (context) => {
      if (this.markerArrangement !== stage.arrangement) this.positionMarkers();
      this.paintStrokes(context);
    };
    new ResizeObserver(() => this.positionMarkers()).observe(stage.root);
    this.addCanvasListeners();
  }

  /** @param {Overlay} overlay */
  setOverlay(overlay) {
    this.overlay = overlay;
    if (this.selectedBumpIndex >= overlay.bumps.length) this.selectedBumpIndex = -1;
    this.positionMarkers();
    this.stage.requestFrame();
  }

  /** A panel's lower left corner and size, in viewport pixels. @param {number} panel */
  getPanelBounds(panel) {
    const { size, panel_size: panelSize, panel_origins: origins } = this.stage.arrangement ?? /** @type {Arrangement} */ (this.markerArrangement);
    const { left, bottom, width } = this.stage.canvas.getBoundingClientRect();
    const [scale, [x, y]] = [width / size[0], origins[Math.min(panel, origins.length - 1)]];
    return { left: left + scale * x, bottom: bottom - scale * y, size: scale * panelSize };
  }

  /** Clamp to the editable region, and round to three decimals. @param {Point} point */
  clampPoint(point) {
    const limit = EDITABLE_VIEW_FRACTION * this.tab.config.viewHalfWidth;
    return point.map((x) => +Math.min(Math.max(x, -limit), limit).toFixed(3));
  }

  /** The pointer's clamped position in model coordinates. @param {MouseEvent} event @param {number} panel */
  toModelPoint({ clientX, clientY }, panel) {
    const { left, bottom, size } = this.getPanelBounds(panel);
    return this.clampPoint([clientX - left, bottom - clientY].map((pixels) => ((2 * pixels) / size - 1) * this.tab.config.viewHalfWidth));
  }

  addCanvasListeners() {
    const { canvas } = this.stage;
    // Not "pointerdown", since a touch on the figure may start a scroll.
    canvas.addEventListener("click", (event) => {
      const hit = this.stage.locatePointer(event);
      if (hit && this.tab.tool === "bumps") this.tab.addBump(this.toModelPoint(event, hit.panel));
    });
    canvas.addEventListener("pointerdown", (event) => {
      const hit = this.stage.locatePointer(event);
      if (!hit || event.button || this.activeStroke || this.tab.tool !== "draw") return;
      const stroke = { pen: this.tab.pen, points: [this.toModelPoint(event, hit.panel)] };
      this.activeStroke = { pointerId: event.pointerId, panel: hit.panel, stroke };
      canvas.setPointerCapture(event.pointerId);
      this.stage.requestFrame();
    });
    canvas.addEventListener("pointermove", (event) => {
      if (this.activeStroke?.pointerId !== event.pointerId) return;
      const { points } = this.activeStroke.stroke;
      const [[x, y], last] = [this.toModelPoint(event, this.activeStroke.panel), points[points.length - 1]];
      if (Math.hypot(x - last[0], y - last[1]) >= MIN_STROKE_STEP) points.push([x, y]);
      this.stage.requestFrame();
    });
    for (const type of POINTER_END_EVENTS) {
      canvas.addEventListener(type, (event) => {
        if (this.activeStroke?.pointerId !== event.pointerId) return;
        const { stroke } = this.activeStroke;
        this.activeStroke = null;
        this.tab.addStroke(stroke);
      });
    }
  }

  /** Every panel has a button for each bump, and for A and B. Only the last panel's are in the tab order. */
  positionMarkers() {
    this.markerArrangement = this.stage.arrangement ?? this.markerArrangement;
    const [panelCount, stageBounds] = [this.markerArrangement?.panel_origins.length ?? 0, this.stage.root.getBoundingClientRect()];
    const staleKeys = new Set(this.markers.keys());
    for (let panel = 0; panel < panelCount; panel++) {
      const { left, bottom, size } = this.getPanelBounds(panel);
      for (const kind of /** @type {const} */ (["bumps", "pair"])) {
        for (const [index, savedPoint] of this.overlay[kind].entries()) {
          const key = `${kind} ${index} ${panelCount - panel}`;
          const marker = this.markers.get(key) ?? (kind === "bumps" ? this.createBumpMarker(index) : this.createPairMarker(index));
          const point = (kind === "bumps" && this.activeDrag?.index === index && this.activeDrag.point) || savedPoint;
          const [x, y] = point.map((value) => (size * (value / this.tab.config.viewHalfWidth + 1)) / 2);
          Object.assign(marker.style, { left: `${left - stageBounds.left + x}px`, top: `${bottom - stageBounds.top - y}px` });
          if (kind === "bumps") marker.ariaCurrent = String(index === this.selectedBumpIndex);
          if (panel < panelCount - 1) Object.assign(marker, { tabIndex: -1, ariaHidden: "true" });
          if (!staleKeys.delete(key)) this.stage.root.append(marker);
          this.markers.set(key, marker);
        }
      }
    }
    for (const key of staleKeys) {
      this.markers.get(key)?.remove();
      this.markers.delete(key);
    }
  }

  /** Focus the canvas if there is no such bump. @param {number} index */
  focusBump(index) {
    (this.markers.get(`bumps ${index} 1`) ?? this.stage.canvas).focus({ preventScroll: true });
  }

  /** @param {number} index */
  createPairMarker(index) {
    const textContent = "AB"[index];
    const marker = Object.assign(document.createElement("button"), { className: "mark", textContent });
    marker.ariaLabel = `Prefer ${textContent}`;
    marker.addEventListener("click", () => this.tab.addPreference(index));
    return marker;
  }

  /** @param {number} index */
  createBumpMarker(index) {
    const marker = Object.assign(document.createElement("button"), { className: "mark bump" });
    marker.ariaLabel = `Bump ${index + 1}. The arrow keys move it, and Delete removes it`;
    const selectBump = () => {
      this.selectedBumpIndex = index;
      this.tab.renderControls();
    };
    marker.addEventListener("focus", selectBump);
    marker.addEventListener("pointerdown", (event) => {
      if (event.button || this.activeDrag) return;
      this.activeDrag = { index, startPoint: this.overlay.bumps[index], startPixel: [event.clientX, event.clientY], point: null };
      marker.setPointerCapture(event.pointerId);
      selectBump();
    });
    marker.addEventListener("pointermove", ({ clientX, clientY }) => {
      if (this.activeDrag?.index !== index) return;
      const { startPoint, startPixel, point } = this.activeDrag;
      const pixelOffset = [clientX - startPixel[0], startPixel[1] - clientY];
      if (!point && Math.hypot(...pixelOffset) < DRAG_THRESHOLD_PIXELS) return;
      const unitsPerPixel = (2 * this.tab.config.viewHalfWidth) / this.getPanelBounds(0).size;
      this.activeDrag.point = this.clampPoint(startPoint.map((x, axis) => x + unitsPerPixel * pixelOffset[axis]));
      this.positionMarkers();
    });
    for (const type of POINTER_END_EVENTS) {
      marker.addEventListener(type, () => {
        if (this.activeDrag?.index !== index) return;
        const { point } = this.activeDrag;
        this.activeDrag = null;
        if (point) this.tab.moveBump(index, point);
      });
    }
    marker.addEventListener("keydown", (event) => {
      const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowDown: [0, -1], ArrowUp: [0, 1] }[event.key];
      if (direction) {
        const point = this.overlay.bumps[index].map((x, axis) => x + ARROW_KEY_STEP * direction[axis]);
        this.tab.moveBump(index, this.clampPoint(point), `keys ${index}`);
      } else if (["Delete", "Backspace"].includes(event.key)) this.tab.removeBump(index);
      else return;
      event.preventDefault();
    });
    return marker;
  }

  /** @param {CanvasRenderingContext2D} context */
  paintStrokes(context) {
    if (!this.stage.arrangement) return;
    const { size, panel_size: panelSize, panel_origins: origins } = this.stage.arrangement;
    const [scale, { viewHalfWidth, penColours }] = [context.canvas.width / size[0], this.tab.config];
    const pixelsPerUnit = (scale * panelSize) / (2 * viewHalfWidth);
    // Finished strokes are on the first panel only, so that they do not hide the controlled samples.
    for (const [panel, [x, y]] of origins.entries()) {
      const strokes = [...(panel ? [] : this.overlay.strokes), ...(this.activeStroke ? [this.activeStroke.stroke] : [])];
      context.save();
      context.setTransform(pixelsPerUnit, 0, 0, -pixelsPerUnit, scale * (x + panelSize / 2), scale * (size[1] - y - panelSize / 2));
      Object.assign(context, { lineWidth: 2 * viewHalfWidth * STROKE_WIDTH, lineCap: "round", lineJoin: "round" });
      for (const { pen, points } of strokes) {
        context.strokeStyle = penColours[pen];
        context.beginPath();
        // Start at a small offset, so that a stroke of one point draws a dot.
        context.moveTo(points[0][0] + 1e-4, points[0][1]);
        for (const point of points) context.lineTo(point[0], point[1]);
        context.stroke();
      }
      context.restore();
    }
  }
}
