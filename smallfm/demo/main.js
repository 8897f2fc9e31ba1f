// The page's entry module. page.py calls each export with its tab's root element.

export { startGamesTab } from "./games_tab.js";
export { startImagesTab } from "./images_tab.js";
export { startSketchTab } from "./sketch_tab.js";
export { startSteerTab } from "./steer_tab.js";
