/** @import { Player } from "../player/player.js" */

const REQUEST_TIMEOUT_MS = 60_000;
const HEARTBEAT_TIMEOUT_MS = 6000; // routes.py sends a line more often than this
const OBJECT_URL_LIFETIME_MS = 60_000;
const STATUSES_WITH_MESSAGE = [413, 422, 503];

/**
 * POST to one of the page's routes. On failure, throw an error whose `cause` is the HTTP status.
 * @param {string} route @param {object} request @param {AbortSignal} signal
 */
export async function postJson(route, request, signal = AbortSignal.timeout(REQUEST_TIMEOUT_MS)) {
  const body = JSON.stringify(request);
  const response = await fetch(`player/${route}`, { method: "POST", body, signal }).catch(() => null);
  if (response?.ok) return response;
  const hasMessage = response && STATUSES_WITH_MESSAGE.includes(response.status);
  throw new Error(hasMessage ? await response.text() : "The server did not answer. Try again.", { cause: response?.status });
}

/** Stream frame bundles from `route`, and abort if its heartbeat stops. @param {string} route @returns {BundleSource} */
export function createBundleSource(route) {
  return async function* (view, sliderValues, signal) {
    const controller = new AbortController();
    const abort = () => controller.abort();
    signal.addEventListener("abort", abort);
    let watchdog = setTimeout(abort, HEARTBEAT_TIMEOUT_MS);
    try {
      const { body } = await postJson(route, { view, stops: sliderValues }, controller.signal);
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
      let partialLine = "";
      for (let chunk; (chunk = await reader?.read()) && !chunk.done; ) {
        clearTimeout(watchdog);
        watchdog = setTimeout(abort, HEARTBEAT_TIMEOUT_MS);
        const lines = (partialLine + chunk.value).split("\n");
        partialLine = lines.pop() ?? "";
        for (const line of lines) if (line && !signal.aborted) yield line.split(" ");
      }
    } finally {
      clearTimeout(watchdog);
    }
  };
}

/**
 * Save a response as a file. `button` is marked busy meanwhile, and `player` shows any error.
 * @param {Player} player @param {HTMLButtonElement} button @param {string} fileName @param {() => Promise<Response>} sendRequest
 */
export async function downloadFile(player, button, fileName, sendRequest) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    const href = URL.createObjectURL(await (await sendRequest()).blob());
    Object.assign(document.createElement("a"), { download: fileName, href }).click();
    setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
    player.setFormError("");
  } catch (error) {
    player.setFormError(/** @type {Error} */ (error).message);
  }
  button.ariaBusy = null;
}
