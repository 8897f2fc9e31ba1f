const FONT_FAMILY = '"DejaVu Sans", Verdana, system-ui, sans-serif';
// Each vertex: a fraction of the arrow's length, then offsets along and across it in shaft widths.
const ARROW_OUTLINE = [[0, 0, 0.5], [1, -3, 0.5], [1, -3.4, 1.7], [1, 0, 0], [1, -3.4, -1.7], [1, -3, -0.5], [0, 0, -0.5]];

/** Rasterized static heatmaps, keyed by the array that bundles share. @type {WeakMap<object, {theme: Theme, canvas: HTMLCanvasElement}>} */
const heatmapCache = new WeakMap();

/** @param {ImageData} image */
function createCanvas(image) {
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/** @param {CanvasRenderingContext2D} context @param {number} x @param {number} y @param {number} radius */
function paintDisc(context, x, y, radius) {
  context.beginPath();
  context.arc(x, y, Math.max(radius, 0), 0, 2 * Math.PI);
  context.fill();
}

/** @param {CanvasRenderingContext2D} context @param {Layer & {kind: "Arrows"}} layer @param {Float32Array} vectors */
function paintArrows(context, { tails, width, min_length: minLength }, vectors) {
  for (let i = 0; i < vectors.length; i += 2) {
    const [dx, dy] = [vectors[i], vectors[i + 1]];
    const length = Math.hypot(dx, dy);
    if (length <= minLength) continue;
    const relativeWidth = Math.min(width / length, 0.2);
    context.beginPath();
    for (const [fraction, offsetAlong, offsetAcross] of ARROW_OUTLINE) {
      const [along, across] = [fraction + relativeWidth * offsetAlong, relativeWidth * offsetAcross];
      context.lineTo(tails.data[i] + along * dx - across * dy, tails.data[i + 1] + along * dy + across * dx);
    }
    context.fill();
  }
}

/**
 * Begin a path through one particle's positions, up to and including `lastKnot`.
 * @param {CanvasRenderingContext2D} context @param {{values: NDArray, width: number}} layer
 * @param {number} particle @param {number} lastKnot
 */
function traceTrajectory(context, { values: { shape, data }, width }, particle, lastKnot) {
  context.lineWidth = width;
  context.beginPath();
  for (let knot = 0; knot <= lastKnot; knot++) {
    const i = 2 * (knot * shape[1] + particle);
    context.lineTo(data[i], data[i + 1]);
  }
}

/** Paints a bundle at time `t`. It mirrors `render/painter.py`. */
export class Painter {
  /** @param {FrameBundle} bundle @param {Theme} theme @param {number} t @param {number | null} selectedIndex a particle */
  constructor(bundle, theme, t, selectedIndex) {
    this.bundle = bundle;
    this.theme = theme;
    this.t = t;
    this.selectedIndex = selectedIndex;
    const { knots } = bundle;
    const k = Math.max(knots.findIndex((knot) => knot >= t), 1);
    this.progress = knots.length < 2 ? 0 : (k - 1 + (t - knots[k - 1]) / (knots[k] - knots[k - 1])) / (knots.length - 1);
  }

  /** The fractional index of time `t` on an array's first axis. @param {number} length */
  findKnotPosition(length) {
    const position = this.progress * (length - 1);
    return this.bundle.interpolates ? position : Math.round(position);
  }

  /** The array's entry at time `t`. @param {{shape: number[], data: ArrayLike<number>}} array */
  interpolateArray({ shape, data }) {
    const size = data.length / shape[0];
    const position = this.findKnotPosition(shape[0]);
    const [before, after] = [Math.floor(position) * size, Math.ceil(position) * size];
    const fraction = position % 1;
    const result = new Float32Array(size);
    for (let i = 0; i < size; i++) result[i] = data[before + i] + fraction * (data[after + i] - data[before + i]);
    return result;
  }

  /**
   * Paint the foreground, which is each panel's first animated layer and all above it, or else the static background.
   * @param {CanvasRenderingContext2D} context @param {Arrangement} arrangement @param {boolean} isForeground
   */
  paint(context, { size, panel_size: panelSize, panel_origins: panelOrigins, texts }, isForeground) {
    const scale = context.canvas.width / size[0];
    if (!isForeground) {
      context.fillStyle = this.theme.page;
      context.fillRect(0, 0, context.canvas.width, context.canvas.height);
    }
    for (const [index, layers] of this.bundle.panels.entries()) {
      const [x, y] = panelOrigins[index];
      const firstAnimated = layers.findIndex((layer) => layer.values.shape[0] > 1);
      const staticCount = firstAnimated < 0 ? layers.length : firstAnimated;
      context.save();
      context.setTransform(scale * panelSize, 0, 0, -scale * panelSize, scale * x, scale * (size[1] - y));
      context.beginPath();
      context.rect(0, 0, 1, 1);
      context.clip();
      context.lineJoin = "round";
      for (const layer of isForeground ? layers.slice(staticCount) : layers.slice(0, staticCount)) this.paintLayer(context, layer);
      context.restore();
    }
    for (const { strings, x, y, size: fontSize, colour, align } of texts) {
      if (strings.length > 1 !== isForeground) continue;
      context.font = `${scale * fontSize}px ${FONT_FAMILY}`;
      context.fillStyle = this.theme[colour];
      context.textAlign = align === 0 ? "left" : align === 1 ? "right" : "center";
      context.fillText(strings[Math.round(this.t * (strings.length - 1))], scale * x, scale * (size[1] - y));
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {Layer} layer */
  paintLayer(context, layer) {
    context.globalAlpha = 1;
    if (layer.kind === "SelectedPath" && this.selectedIndex === null) return;
    if (layer.kind === "Heatmap") return this.paintHeatmap(context, layer.values);
    const current = this.interpolateArray(layer.values);
    if (layer.kind === "ImageGrid") return this.paintImageGrid(context, layer, current);
    context.fillStyle = context.strokeStyle = this.theme[layer.colour];
    if (layer.kind === "Dots") {
      for (let i = 0; i < current.length; i += 2) paintDisc(context, current[i], current[i + 1], layer.diameter / 2);
    } else if (layer.kind === "Discs") {
      context.globalAlpha = layer.opacity;
      this.interpolateArray(layer.radii).forEach((radius, i) => paintDisc(context, current[2 * i], current[2 * i + 1], radius));
    } else if (layer.kind === "Arrows") {
      [context.globalAlpha] = this.interpolateArray({ shape: [layer.opacity.length], data: layer.opacity });
      paintArrows(context, layer, current);
    } else if (layer.kind === "Trails") {
      context.globalAlpha = layer.opacity;
      const lastKnot = Math.floor(this.findKnotPosition(layer.values.shape[0]));
      for (let i = 0; i < Math.min(layer.count, current.length / 2); i++) {
        traceTrajectory(context, layer, i, lastKnot);
        context.lineTo(current[2 * i], current[2 * i + 1]);
        context.stroke();
      }
    } else if (this.selectedIndex !== null) {
      traceTrajectory(context, layer, this.selectedIndex, layer.values.shape[0] - 1);
      context.stroke();
      paintDisc(context, current[2 * this.selectedIndex], current[2 * this.selectedIndex + 1], 2 * layer.width);
    }
  }

  /** @param {CanvasRenderingContext2D} context @param {NDArray} values */
  paintHeatmap(context, values) {
    const { theme } = this;
    const [knotCount, gridSize] = values.shape;
    let raster = heatmapCache.get(values.data);
    if (raster?.theme !== theme) {
      const image = new ImageData(gridSize, gridSize);
      image.data.fill(255);
      this.interpolateArray(values).forEach((value, i) => image.data.set(theme.shades[Math.round(value * (theme.shades.length - 1))], 4 * i));
      raster = { theme, canvas: createCanvas(image) };
      if (knotCount === 1) heatmapCache.set(values.data, raster);
    }
    context.drawImage(raster.canvas, 0, 0, 1, 1);
  }

  /** @param {CanvasRenderingContext2D} context @param {Layer & {kind: "ImageGrid"}} layer @param {Float32Array} pixels */
  paintImageGrid(context, { values, boxes, enlarged_boxes: enlargedBoxes }, pixels) {
    const [, count, channels, height, width] = values.shape;
    // One vertical sprite sheet. Each image is flipped, because the context's y axis points up.
    const sheet = new ImageData(width, count * height);
    sheet.data.fill(255);
    for (let row = 0; row < count * height; row++) {
      for (let channel = 0; channel < 3; channel++) {
        const offset = ((Math.floor(row / height) * channels + (channel % channels) + 1) * height - 1 - (row % height)) * width;
        for (let x = 0; x < width; x++) sheet.data[4 * (row * width + x) + channel] = 255 * pixels[offset + x];
      }
    }
    const source = createCanvas(sheet);
    /** @param {number[]} box @param {number} index */
    const paintImage = ([x, y, w, h], index) => context.drawImage(source, 0, index * height, width, height, x, y, w, h);
    boxes.forEach(paintImage);
    if (this.selectedIndex !== null) paintImage(enlargedBoxes[this.selectedIndex], this.selectedIndex);
  }
}
