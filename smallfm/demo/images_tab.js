import { Player } from "../player/player.js";
import { createBundleSource } from "./requests.js";

/** No request is sent until the tab is visible. @param {HTMLElement} root */
export function startImagesTab(root) {
  const player = new Player(root, createBundleSource("images"));
  new IntersectionObserver((entries) => {
    if (entries.some((entry) => entry.isIntersecting)) player.update();
  }).observe(root);
}
