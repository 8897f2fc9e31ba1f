import { createLink } from "./address.js";
import { copyText, getElement, sleep } from "./dom.js";
import { plotCurve, renderTable } from "./metrics.js";
import { Stage } from "./stage.js";
import { BundleStore } from "./unpack.js";

const MAX_CACHED_VIEWS = 24;
const REPRIORITIZE_DELAY_MS = 120; // if the selected bundle has not arrived by then, request it first
const BUSY_MESSAGE_DELAY_MS = 400;
const RETRY_DELAYS_MS = [300, 1000, 2000, 5000];

/** The backoff in milliseconds before the next request. @param {number} failureCount earlier retries */
export function getRetryDelay(failureCount) {
  return RETRY_DELAYS_MS[Math.min(failureCount, RETRY_DELAYS_MS.length - 1)];
}

/** The key must match `PreloadedBundles.add` in form.py. @param {View} view */
function createViewKey(view) {
  return Object.entries(view)
    .map(([name, value]) => `${name}=${typeof value === "string" ? value : JSON.stringify(value)}`)
    .sort()
    .join("&");
}

/** @param {HTMLElement} slider a `render_slider` element */
function getSliderValues(slider) {
  return slider.dataset.stops?.split(" ") ?? [];
}

/**
 * Loads the frame bundle that a form selects, and displays it on a stage.
 * `root` receives "viewchange" after each update, and "bundlechange" when the bundle or the theme changes.
 */
export class Player {
  /** @param {HTMLElement} root @param {BundleSource} [fetchBundles] for bundles that are not preloaded */
  constructor(root, fetchBundles) {
    this.root = root;
    this.fetchBundles = fetchBundles;
    /** @type {PlayerSettings} */
    this.settings = JSON.parse(root.dataset.settings ?? "");
    delete root.dataset.settings;
    /** @type {HTMLFormElement} */
    this.form = getElement(root, "form");
    this.stage = new Stage(getElement(root, ".stage"), Object.values(this.settings.themes)[0], this.settings.minFontSize);
    this.sliderValues = getSliderValues(getElement(root, "[data-for=lambda]"));
    /** The last valid value of each form field. @type {Record<string, string>} */
    this.values = {};
    /** Entries of the view that have no form field. @type {View} */
    this.extraValues = {};
    /** An LRU cache by view key. @type {Map<string, BundleStore>} */
    this.stores = new Map();
    /** The current view's store. @type {BundleStore | null} */
    this.store = null;
    /** @type {{view: View, sliderValue: string, bundle: FrameBundle} | null} */
    this.displayed = null;
    this.loadController = new AbortController();
    this.prioritizedValue = "";
    this.timers = { reprioritize: 0, busy: 0 };
    this.errors = { form: "", bundle: "", network: "" };
    this.readForm();
    this.defaultValues = { ...this.values };
    this.addListeners();
    this.applyTheme();
  }

  /** @returns {View} everything that selects a bundle, except λ */
  get view() {
    return Object.fromEntries(Object.entries({ ...this.values, ...this.extraValues }).filter(([name]) => name !== "lambda"));
  }

  /** Whether the displayed bundle belongs to the current view. */
  get isUpToDate() {
    return this.displayed !== null && this.store?.bundles.get(this.displayed.sliderValue) === this.displayed.bundle;
  }

  get themeName() {
    const { themes, followsHostTheme } = this.settings;
    const isDark = followsHostTheme ? document.body.matches(".dark") : matchMedia("(prefers-color-scheme: dark)").matches;
    return [isDark ? "dark" : "light", ...Object.keys(themes)].find((name) => name in themes) ?? "";
  }

  get sliderIndex() {
    return +getElement(this.root, "[data-for=lambda] [type=range]").value;
  }

  addListeners() {
    for (const type of ["input", "change"]) {
      this.form.addEventListener(type, ({ target }) => {
        const field = /** @type {HTMLInputElement} */ (target);
        const slider = /** @type {HTMLElement | null} */ (field.closest(".stepped"));
        if (slider && field.type === "range") getElement(slider, "[name]").value = getSliderValues(slider)[+field.value];
        else if (!field.name || (field.type === "text" && type === "input")) return;
        this.update();
      });
    }
    this.form.addEventListener("submit", (event) => event.preventDefault());
    this.root.addEventListener("click", ({ target }) => {
      const button = /** @type {HTMLElement} */ (target);
      const { copy } = button.dataset;
      if (copy) copyText(button, this.root.querySelector(`[data-text=${copy}]`)?.textContent ?? createLink(this));
    });
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.applyTheme());
    new MutationObserver(() => this.applyTheme()).observe(document.body, { attributeFilter: ["class"] });
  }

  applyTheme() {
    this.stage.theme = this.settings.themes[this.themeName];
    for (const [role, colour] of Object.entries(this.stage.theme)) {
      document.documentElement.style.setProperty(`--smallfm-${role}`, String(colour));
    }
    this.stage.invalidateLayout();
    this.root.dispatchEvent(new Event("bundlechange"));
  }

  /** Update `values`. An invalid field keeps its last valid value, and sets the form error. */
  readForm() {
    this.errors.form = "";
    for (const field of /** @type {NodeListOf<HTMLInputElement>} */ (this.form.querySelectorAll("[name]"))) {
      const slider = /** @type {HTMLElement | null} */ (field.closest(".stepped"));
      if (field.type === "checkbox") this.values[field.name] = String(field.checked);
      else if (field.type === "radio" && !field.checked) continue;
      else if (slider) this.readSlider(slider, field);
      else if (field.validity.valid) this.values[field.name] = field.type === "number" ? String(+field.value) : field.value;
      else if (field.value) this.errors.form = `${field.labels?.[0].textContent?.trim()}: ${field.validationMessage}`;
    }
  }

  /**
   * Read a slider's text input, and move its range input to the nearest value on a log scale.
   * A number between the slider's values is valid only if a server can compute its bundle.
   * @param {HTMLElement} slider @param {HTMLInputElement} field
   */
  readSlider(slider, field) {
    const values = getSliderValues(slider);
    const numbers = values.map(Number).filter(Number.isFinite);
    const [number, low, high] = [+field.value.replace(",", "."), numbers[0], numbers[numbers.length - 1]];
    if (values.includes(field.value)) this.values[field.name] = field.value;
    else if (this.fetchBundles && number >= low && number <= high) this.values[field.name] = String(number);
    else if (field.value) this.errors.form = `${getElement(slider, "span").textContent}, must be from ${low} to ${high}.`;
    field.value = this.values[field.name];
    const distances = values.map((value) => (value === field.value ? 0 : Math.abs(Math.log(+value / +field.value)) || Infinity));
    const range = getElement(slider, "[type=range]");
    range.value = distances.indexOf(Math.min(...distances));
    range.setAttribute("aria-valuetext", field.value);
  }

  /** Read the form and load its bundles. The previous bundle keeps playing until the selected one arrives. */
  update() {
    this.readForm();
    const key = createViewKey(this.view);
    const previousStore = this.store;
    const store = (this.store = this.stores.get(key) ?? new BundleStore(this.settings.blobs));
    this.stores.delete(key);
    this.stores.set(key, store);
    if (this.stores.size > MAX_CACHED_VIEWS) this.stores.delete([...this.stores.keys()][0]);
    clearTimeout(this.timers.reprioritize);
    if (store !== previousStore) this.loadBundles(store, key);
    else if (!store.bundles.has(this.values.lambda) && this.values.lambda !== this.prioritizedValue) {
      this.timers.reprioritize = setTimeout(() => {
        if (!store.bundles.has(this.values.lambda)) this.loadBundles(store, key);
      }, REPRIORITIZE_DELAY_MS);
    }
    this.render();
    this.root.dispatchEvent(new Event("viewchange"));
  }

  /** The slider values that `store` lacks: the selected one, then the others by distance from it. @param {BundleStore} store */
  listMissingValues(store) {
    const { sliderIndex } = this;
    const byDistance = [...this.sliderValues.entries()].sort(([a], [b]) => Math.abs(a - sliderIndex) - Math.abs(b - sliderIndex));
    return [...new Set([this.values.lambda, ...byDistance.map(([, value]) => value)])].filter((value) => !store.bundles.has(value));
  }

  /** Abort any earlier load, unpack the preloaded bundles, and fetch the rest. @param {BundleStore} store @param {string} key */
  async loadBundles(store, key) {
    this.loadController.abort();
    const { signal } = (this.loadController = new AbortController());
    this.prioritizedValue = this.values.lambda;
    const [view, preloaded] = [this.view, this.settings.views[key] ?? {}];
    for (const sliderValue of this.listMissingValues(store).filter((value) => value in preloaded)) {
      await store.unpackBundle(sliderValue, preloaded[sliderValue]);
      if (signal.aborted) return;
      this.render();
    }
    for (let failureCount = 0; this.fetchBundles && this.listMissingValues(store).length && !signal.aborted; failureCount++) {
      try {
        for await (const [name, value] of this.fetchBundles(view, this.listMissingValues(store), signal)) {
          const isBlob = name.startsWith("#");
          if (isBlob) store.blobs.set(name, value);
          else await store.unpackBundle(name, value);
          this.errors.network = "";
          if (!isBlob) this.render();
        }
      } catch {
        if (signal.aborted) return;
        this.errors.network = "The server is not answering. Trying again…";
        this.render();
      }
      await sleep(this.listMissingValues(store).length ? getRetryDelay(failureCount) : 0);
    }
  }

  /** Display the selected bundle if it is loaded, and update the status and the curve. */
  render() {
    const sliderValue = this.values.lambda;
    const bundle = this.store?.bundles.get(sliderValue);
    this.errors.bundle = bundle?.error ?? "";
    if (bundle && !bundle.error && bundle !== this.displayed?.bundle) {
      this.displayed = { view: this.view, sliderValue, bundle };
      this.stage.setBundle(bundle);
      this.renderMetadata(bundle);
      this.root.dispatchEvent(new Event("bundlechange"));
    }
    if (bundle) {
      clearTimeout(this.timers.busy);
      this.timers.busy = 0;
      this.renderStatus();
    } else {
      this.timers.busy ||= setTimeout(() => this.renderStatus("Working…"), BUSY_MESSAGE_DELAY_MS);
      if (this.errors.network || this.errors.form) this.renderStatus();
    }
    this.root.dataset.missing = String(this.store ? this.listMissingValues(this.store).length : "");
    const curve = getElement(this.root, ".curve");
    if (!curve) return;
    curve.classList.toggle("absent", !this.displayed?.bundle.metrics);
    plotCurve(curve, this.sliderValues.map((value) => this.store?.bundles.get(value)?.metrics), this.sliderIndex);
  }

  /** Show `message` until the form is next read. An empty string clears it. @param {string} message */
  setFormError(message) {
    this.errors.form = message;
    this.renderStatus();
  }

  /** Show the first error, or `fallback` if there is none. */
  renderStatus(fallback = "") {
    const { form, bundle, network } = this.errors;
    const status = getElement(this.root, ".status");
    const text = form || bundle || network || fallback;
    if (status.textContent !== text) status.textContent = text;
    status.classList.toggle("problem", text !== fallback);
  }

  /** @param {FrameBundle} bundle */
  renderMetadata({ caption = "", table = [], inactive_fields: inactiveFields = [] }) {
    for (const element of this.root.querySelectorAll(".sentence")) element.textContent = caption;
    for (const field of /** @type {NodeListOf<HTMLElement>} */ (this.form.querySelectorAll("[data-for]"))) {
      field.classList.toggle("idle", inactiveFields.includes(field.dataset.for ?? ""));
    }
    renderTable(this.root, table);
  }
}
