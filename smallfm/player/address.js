// The URL's query string as the state of a player's form and clock.

/** @import { Player } from "./player.js" */

const HISTORY_DEBOUNCE_MS = 350; // browsers rate-limit `replaceState`

/**
 * The URL of a player's view, with only the keys that differ from the defaults.
 * The default `base` drops the page's own query, which holds an access token in a private Space.
 * @param {Player} player @param {string} base
 */
export function createLink({ values, defaultValues, stage }, base = location.href.split(/[?#]/)[0]) {
  const url = new URL(base);
  const clock = stage.playing ? {} : { play: "false", time: stage.timeSlider.value };
  for (const name of ["play", "time", ...Object.keys(values)]) url.searchParams.delete(name);
  for (const [name, value] of Object.entries({ ...values, ...clock })) {
    if (value !== defaultValues[name]) url.searchParams.set(name, value);
  }
  return url.href;
}

/** Initialize a player's form from the URL, and update the URL on each change. @param {Player} player */
export function syncWithAddress(player) {
  const query = new URLSearchParams(location.search);
  for (const field of /** @type {NodeListOf<HTMLInputElement>} */ (player.form.querySelectorAll("[name]:not([type=hidden])"))) {
    const value = query.get(field.name);
    if (value === null) continue;
    if (field.type === "checkbox") field.checked = value === "true";
    else if (field.type === "radio") field.checked ||= field.value === value;
    else {
      field.value = value;
      if (!field.value || !field.validity.valid) field.value = player.defaultValues[field.name];
    }
  }
  if (query.get("play") === "false") player.stage.seek(+(query.get("time") ?? 1));
  let timer = 0;
  for (const type of ["viewchange", "clockchange"]) {
    player.root.addEventListener(type, () => {
      clearTimeout(timer);
      // The page's own URL keeps its other keys: a reload needs the access token.
      timer = setTimeout(() => history.replaceState(history.state, "", createLink(player, location.href)), HISTORY_DEBOUNCE_MS);
    });
  }
}
