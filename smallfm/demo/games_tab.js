import { getElement, sleep } from "../player/dom.js";
import { postJson } from "./requests.js";

const RETRY_DELAY_MS = 2000;

/** Keep the figure in sync with the slider, the theme and the viewport's width. @param {HTMLElement} root */
export function startGamesTab(root) {
  const [slider, textInput, image, errorText] = ["[type=range]", "[name]", "img", ".problem"].map((selector) => getElement(root, selector));
  const sliderValues = getElement(root, ".stepped").dataset.stops.split(" ");
  const narrowViewport = matchMedia("(max-width: 660px)");
  let displayedKey = "";
  let isLoading = false;

  /** At most one request is in flight. Changes made meanwhile are requested when it ends. */
  async function updateFigure() {
    slider.setAttribute("aria-valuetext", (textInput.value = sliderValues[slider.value]));
    const theme = document.body.matches(".dark") ? "dark" : "light";
    const request = { alpha: +textInput.value, theme, shape: narrowViewport.matches ? "tall" : "wide" };
    const key = JSON.stringify(request);
    if (isLoading || !root.clientWidth || key === displayedKey) return;
    isLoading = true;
    try {
      const png = await (await postJson("games", request)).blob();
      URL.revokeObjectURL(image.src);
      image.src = URL.createObjectURL(png.slice(0, png.size, "image/png"));
      displayedKey = key;
      errorText.textContent = "";
    } catch (error) {
      errorText.textContent = /** @type {Error} */ (error).message;
      await sleep(RETRY_DELAY_MS);
    }
    isLoading = false;
    updateFigure();
  }

  slider.addEventListener("input", updateFigure);
  new ResizeObserver(updateFigure).observe(root);
  new MutationObserver(updateFigure).observe(document.body, { attributeFilter: ["class"] });
}
