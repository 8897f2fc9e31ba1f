// The entry module of an exported HTML file and of the static site.

import { syncWithAddress } from "./address.js";
import { Player } from "./player.js";

for (const [index, root] of document.querySelectorAll(".player").entries()) {
  const player = new Player(/** @type {HTMLElement} */ (root));
  if (index === 0 && document.body.matches(".site")) syncWithAddress(player);
  player.update();
}
