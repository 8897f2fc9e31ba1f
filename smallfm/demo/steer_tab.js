import { syncWithAddress } from "../player/address.js";
import { getElement } from "../player/dom.js";
import { Player } from "../player/player.js";
import { createBundleSource, downloadFile, postJson } from "./requests.js";

const STILL_FORMATS = ["png", "pdf", "svg"];

/** Start the player, and connect its URL, its download and its code snippets. @param {HTMLElement} root */
export function startSteerTab(root) {
  const player = new Player(root, createBundleSource("slides"));
  /** @type {HTMLSelectElement} */
  const format = getElement(root, "#format");

  /** The non-default scene options that are not part of the view. A still of a playing animation shows t = 1. */
  function getRenderOptions() {
    const time = STILL_FORMATS.includes(format.value) && !player.stage.playing ? player.stage.t : 1;
    return { ...(player.themeName !== "light" && { theme: player.themeName }), ...(time !== 1 && { time }) };
  }

  function renderSnippets() {
    const snippets = player.displayed?.bundle.snippets;
    if (!snippets) return;
    const [fileName, options] = [`smallfm.${format.value}`, Object.entries(getRenderOptions())];
    const shellOptions = options.map(([name, value]) => ` --${name} ${value}`).join("");
    const keywords = options.map(([name, value]) => `, ${name}=${JSON.stringify(value)}`).join("");
    getElement(root, "[data-text=command]").textContent = `smallfm render ${fileName} ${snippets.shell}${shellOptions}`;
    getElement(root, "[data-text=python]").textContent = [
      "from smallfm import Pipeline",
      "from smallfm.render import animate",
      "",
      `pipe = Pipeline.from_pretrained(${snippets.loading})`,
      `animate(pipe, "${fileName}", ${snippets.python}${keywords})`,
    ].join("\n");
  }

  for (const type of ["bundlechange", "clockchange", "change"]) root.addEventListener(type, renderSnippets);
  const button = getElement(root, "#download");
  button.addEventListener("click", () => {
    const { displayed } = player;
    const request = { view: displayed?.view, stop: displayed?.sliderValue, format: format.value, ...getRenderOptions() };
    downloadFile(player, button, `smallfm.${format.value}`, () => postJson("file", request));
  });
  syncWithAddress(player);
  player.update();
}
