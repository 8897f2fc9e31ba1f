/** @import { SketchTab } from "./sketch_tab.js" */
import { sleep } from "../player/dom.js";
import { getRetryDelay } from "../player/player.js";
import { postJson } from "./requests.js";
import { getSource } from "./storage.js";

const MAX_CACHED_DESCRIPTIONS = 12;
const RAPID_EDIT_INTERVAL_MS = 250; // faster edits are debounced, since solving each would delay the last
const DEBOUNCE_MS = 125;
const INVALID_SOURCE_STATUSES = [413, 422];

/** Requests and caches the server's description of the tab's current source. */
export class SourceLoader {
  /** @param {SketchTab} tab */
  constructor(tab) {
    this.tab = tab;
    /** Keyed by the source as JSON. @type {Map<string, SourceDescription>} */
    this.cache = new Map();
    /** The latest request. Its controller is also aborted when it completes. */
    this.request = { key: "", controller: new AbortController(), startTime: 0 };
  }

  /** The current source's description. If that is not cached, return null and update the tab when it arrives. @returns {SourceDescription | null} */
  getOrRequestDescription() {
    const source = getSource(this.tab.work);
    const key = JSON.stringify(source);
    const description = source ? (this.cache.get(key) ?? null) : {};
    if (key !== this.request.key) this.request.controller.abort();
    if (!description && this.request.controller.signal.aborted) this.fetchDescription(key);
    return description;
  }

  /** The current source, with a table's contents. */
  async readSource() {
    const source = getSource(this.tab.work);
    if (!source || !("id" in source)) return source ?? {};
    const table = await this.tab.uploads.get(source.id);
    if (table === undefined) throw new Error(`This browser did not keep ${source.name}. Upload it again.`);
    return { ...source, table };
  }

  /** A validation error is cached as the description. Other failures are retried. @param {string} key */
  async fetchDescription(key) {
    const [controller, isRapidEdit] = [new AbortController(), Date.now() - this.request.startTime < RAPID_EDIT_INTERVAL_MS];
    this.request = { key, controller, startTime: Date.now() };
    if (isRapidEdit) await sleep(DEBOUNCE_MS);
    for (let failureCount = 0; !controller.signal.aborted; failureCount++) {
      try {
        const source = await this.readSource().catch(({ message }) => void this.cache.set(key, { error: message }));
        if (source) this.cache.set(key, await (await postJson("own-shape", source, controller.signal)).json());
      } catch (error) {
        const { message, cause } = /** @type {Error} */ (error);
        if (controller.signal.aborted) return;
        if (INVALID_SOURCE_STATUSES.includes(Number(cause))) this.cache.set(key, { error: message });
        else this.tab.showError("The server is not answering. Trying again…");
      }
      if (this.cache.has(key)) {
        if (this.cache.size > MAX_CACHED_DESCRIPTIONS) this.cache.delete([...this.cache.keys()][0]);
        controller.abort();
        return this.tab.update();
      }
      await sleep(getRetryDelay(failureCount));
    }
  }
}
