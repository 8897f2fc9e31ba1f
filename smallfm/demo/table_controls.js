/** @import { SketchTab } from "./sketch_tab.js" */
import { getElement } from "../player/dom.js";

const COLUMN_ROLES = /** @type {const} */ (["x", "y", "label"]);
const MAX_FILE_NAME_LENGTH = 60;

/** Hides a list of fewer than two entries. @param {HTMLSelectElement} select @param {string[][]} entries each a value and a caption @param {string} [value] */
export function fillSelect(select, entries, value) {
  const key = JSON.stringify(entries);
  // Replacing the options would close an open list.
  if (select.dataset.entries !== key) select.replaceChildren(...entries.map(([optionValue, caption]) => new Option(caption, optionValue)));
  Object.assign(select, { value }).dataset.entries = key;
  /** @type {HTMLElement} */ (select.parentElement).hidden = entries.length < 2;
}

/** The upload button, a list for each option of the table reader, and the column lists. */
export class TableControls {
  /** @param {SketchTab} tab */
  constructor(tab) {
    this.tab = tab;
    /** The displayed lists. @type {TableLists | null | undefined} */
    this.lists = null;
    for (const role of COLUMN_ROLES) tab.getControl(role).addEventListener("change", () => this.selectColumn(role));
    tab.getControl("options").addEventListener("change", (/** @type {{target: HTMLSelectElement}} */ { target }) => this.selectOption(target));
    tab.getControl("file").addEventListener("change", () => this.uploadFile());
  }

  /** Selecting the other axis's column swaps the two. @param {"x" | "y" | "label"} role */
  selectColumn(role) {
    const [{ table }, previous] = [this.tab.work, this.lists?.chosen ?? []];
    let [x, y] = [this.tab.getControl("x").value, this.tab.getControl("y").value];
    if (x === y && previous[0] !== previous[1]) [x, y] = role === "x" ? [x, previous[0]] : [previous[1], y];
    if (table) this.tab.editWork({ table: { ...table, x, y, label: this.tab.getControl("label").value } });
  }

  /** Later options depend on earlier ones, so they are reset. @param {HTMLSelectElement} select */
  selectOption(select) {
    const [{ table }, listedOptions] = [this.tab.work, this.lists?.options ?? []];
    const index = listedOptions.findIndex(({ key }) => key === select.dataset.option);
    if (!table || index < 0) return;
    const { key, choices, changesColumns } = listedOptions[index];
    const options = Object.fromEntries(listedOptions.slice(0, index).map((option) => [option.key, table.options[option.key]]));
    options[key] = choices[+select.value][0];
    this.tab.editWork({ table: changesColumns ? { id: table.id, name: table.name, options } : { ...table, options } });
  }

  async uploadFile() {
    const { tab } = this;
    const [file] = tab.getControl("file").files;
    if (!file) return;
    const { maxUploadBytes } = tab.config;
    if (file.size > maxUploadBytes) tab.showError(`The page takes a table of up to ${maxUploadBytes / 2 ** 20} MB.`);
    else {
      const name = [...file.name].slice(-MAX_FILE_NAME_LENGTH).join("");
      await tab.uploads.add(file).then(
        (id) => tab.editWork({ kind: "table", table: { id, name, options: {} }, label: null }),
        () => tab.showError(`${name} could not be read.`),
      );
    }
    tab.getControl("file").value = ""; // so that selecting the same file fires "change" again
  }

  /** @param {TableLists | null | undefined} lists */
  renderLists(lists) {
    this.lists = lists;
    const [numeric, columns] = [lists?.numeric ?? [], lists?.columns ?? []].map((names) => names.map((name) => [name, name]));
    fillSelect(this.tab.getControl("x"), numeric, lists?.chosen[0]);
    fillSelect(this.tab.getControl("y"), numeric, lists?.chosen[1]);
    fillSelect(this.tab.getControl("label"), [["", "no column"], ...columns], lists?.chosen[2] ?? "");
    const [container, options] = [this.tab.getControl("options"), lists?.options ?? []];
    while (container.children.length > options.length) container.lastElementChild.remove();
    while (container.children.length < options.length) container.append(this.tab.getControl("option-template").content.cloneNode(true));
    for (const [index, { key, title, choices, selectedIndex }] of options.entries()) {
      const select = getElement(container.children[index], "select");
      getElement(container.children[index], "span").textContent = title;
      const entries = choices.map(([, caption], choiceIndex) => [String(choiceIndex), caption]);
      fillSelect(select, selectedIndex === null ? [["", "Choose…"], ...entries] : entries, String(selectedIndex ?? ""));
      select.dataset.option = key;
      select.options[0].disabled = selectedIndex === null;
    }
  }
}
