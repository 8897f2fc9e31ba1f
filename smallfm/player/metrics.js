// The table and the curve beside the canvas. Python computes their values.

import { getElement } from "./dom.js";

const CURVE_SELECTORS = /** @type {const} */ ([["reward", "polyline.reward"], ["on_class", "polyline.on-class"]]);

/** The first row and the first column are headers. @param {HTMLElement} root @param {string[][]} table */
export function renderTable(root, table) {
  const rows = table.map((cells, rowIndex) => {
    const row = document.createElement("tr");
    for (const [columnIndex, textContent] of cells.entries()) {
      row.append(Object.assign(document.createElement(rowIndex && columnIndex ? "td" : "th"), { textContent }));
    }
    return row;
  });
  root.querySelector(".figures table")?.replaceChildren(...rows);
}

/**
 * Plot each metric against the slider's index, with a vertical line at `sliderIndex`.
 * @param {HTMLElement} curve @param {FrameBundle["metrics"][]} metrics undefined for a bundle that is not loaded
 * @param {number} sliderIndex
 */
export function plotCurve(curve, metrics, sliderIndex) {
  const lastIndex = Math.max(metrics.length - 1, 1);
  for (const [name, selector] of CURVE_SELECTORS) {
    const points = metrics.flatMap((entry, index) => (typeof entry?.[name] === "number" ? [index / lastIndex, 1 - entry[name]] : []));
    getElement(curve, selector).setAttribute("points", points.join(" "));
  }
  const x = sliderIndex / lastIndex;
  for (const [name, value] of Object.entries({ x1: x, x2: x, y1: 0, y2: 1 })) getElement(curve, "line").setAttribute(name, value);
}
