// The "Your own" tab's persistent state. The keys and the field names are a stored format.

const WORK_KEY = "smallfm-own";
const SETTINGS_KEY = "smallfm-own-settings";
const MAX_UNDO_STEPS = 100;
const MAX_STORED_STEPS = 20;
const GESTURE_TIMEOUT_MS = 1500;

/** @type {Work} */
const INITIAL_WORK = { kind: "word", word: "FLOW", strokes: [], table: null, label: null, rewards: {} };

/** The source of the points, without a table's contents, or null if there are no points. @param {Work} work */
export function getSource({ kind, word, strokes, table }) {
  if (kind === "drawing") return strokes.length ? { drawing: strokes } : null;
  return kind === "word" ? { word } : table;
}

/** The source's key in `work.rewards`. A new stroke moves no earlier point, so a drawing keeps its key. @param {Work} work */
export function getRewardKey(work) {
  return work.kind === "drawing" ? "drawing" : JSON.stringify(getSource(work));
}

/** The stored text, or null if there is none or storage is unavailable. @param {string} key */
function readStorage(key) {
  try {
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

/** Returns false if storage is full or unavailable. @param {string} key @param {string} text */
function writeStorage(key, text) {
  try {
    localStorage.setItem(key, text);
    return true;
  } catch {
    return false;
  }
}

/** The visitor's work and its earlier states. All browser tabs share it through localStorage. */
export class UndoHistory {
  constructor() {
    /** @type {Work[]} */
    this.undoStack = [];
    /** @type {Work[]} */
    this.redoStack = [];
    this.current = INITIAL_WORK;
    this.lastEdit = { gesture: "", time: 0 };
    /** The stored text as this tab last read or wrote it. @type {string | null} */
    this.storedText = null;
    this.loadIfChanged();
  }

  /** Load what another browser tab has stored. Returns whether the work was replaced. */
  loadIfChanged() {
    const text = readStorage(WORK_KEY);
    if (text === null || text === this.storedText) return false;
    this.storedText = text;
    try {
      const steps = JSON.parse(text).steps.map(migrateWork);
      if (!steps.length || !steps.every(isValidWork)) return false;
      [this.current, this.undoStack, this.redoStack, this.lastEdit.gesture] = [steps.pop(), steps, [], ""];
      return true;
    } catch {
      return false; // malformed
    }
  }

  /** Consecutive edits with the same `gesture`, such as typing, form one undo step. @param {Partial<Work>} fields */
  applyEdit(fields, gesture = "") {
    this.loadIfChanged(); // a suspended tab receives no storage events
    const next = { ...this.current, ...fields };
    if (JSON.stringify(next) === JSON.stringify(this.current)) return;
    const continuesGesture = gesture && gesture === this.lastEdit.gesture && Date.now() - this.lastEdit.time < GESTURE_TIMEOUT_MS;
    if (!continuesGesture) this.undoStack = [...this.undoStack, this.current].slice(-MAX_UNDO_STEPS);
    [this.current, this.redoStack, this.lastEdit] = [next, [], { gesture, time: Date.now() }];
    this.save();
  }

  /** @param {"undo" | "redo"} direction */
  navigate(direction) {
    if (this.loadIfChanged()) return; // never undo an edit that this tab has not displayed
    const [from, to] = direction === "undo" ? [this.undoStack, this.redoStack] : [this.redoStack, this.undoStack];
    const work = from.pop();
    if (!work) return;
    to.push(this.current);
    [this.current, this.lastEdit.gesture] = [work, ""];
    this.save();
  }

  /** If the history exceeds the quota, store only the current work. */
  save() {
    for (const stepCount of [MAX_STORED_STEPS, 1]) {
      const text = JSON.stringify({ steps: [...this.undoStack, this.current].slice(-stepCount) });
      if (!writeStorage(WORK_KEY, text)) continue;
      this.storedText = text;
      return;
    }
  }
}

/** λ and the selected tool. They have their own storage key, so that saving them writes no work. */
export class ViewSettings {
  constructor() {
    /** @type {Record<string, string>} */
    this.values = {};
    try {
      // The first format stored them with the work.
      this.update({ ...(JSON.parse(readStorage(SETTINGS_KEY) ?? "null") ?? JSON.parse(readStorage(WORK_KEY) ?? "{}").settings) });
    } catch {
      // Malformed.
    }
  }

  /** @param {Record<string, string>} values */
  update(values) {
    if (Object.entries(values).every(([name, value]) => this.values[name] === value)) return;
    writeStorage(SETTINGS_KEY, JSON.stringify(Object.assign(this.values, values)));
  }
}

/** The first format had one reward for all sources, and no table option but the encoding. @param {any} stored */
function migrateWork(stored) {
  if (stored.rewards) return stored;
  const { bumps, choices, ...work } = stored;
  if (work.table) {
    const { encoding, ...table } = work.table;
    work.table = { ...table, options: encoding ? { encoding } : {} };
  }
  return { ...work, rewards: { [getRewardKey(work)]: { bumps, choices } } };
}

/** May also throw if `work` is malformed. @param {Work} work */
function isValidWork({ kind, word, strokes, rewards }) {
  const rewardLists = Object.values(rewards).flatMap(({ bumps, defaultBumps, choices }) => [bumps ?? [], defaultBumps ?? [], choices]);
  const hasValidSource = ["word", "drawing", "table"].includes(kind) && typeof word === "string";
  return hasValidSource && [...rewardLists, ...strokes.map(({ points }) => points)].every((list) => list.every(Array.isArray));
}

/** Uploaded files in base64, by id. They are too large for localStorage, so they are in IndexedDB. */
export class UploadStore {
  /** @param {(string | undefined)[]} usedIds all other files are deleted */
  constructor(usedIds) {
    /** @type {Map<string, string>} */
    this.files = new Map();
    this.runTransaction((store) => {
      const request = store.getAllKeys();
      request.onsuccess = () => {
        for (const id of request.result) if (!usedIds.includes(String(id))) store.delete(id);
      };
    });
  }

  /** A file's contents, which another browser tab may have stored. @param {string} id */
  async get(id) {
    if (!this.files.has(id)) {
      await this.runTransaction((store) => {
        const request = store.get(id);
        request.onsuccess = () => request.result !== undefined && this.files.set(id, request.result);
      });
    }
    return this.files.get(id);
  }

  /** Store `file`, and return its id. @param {File} file */
  async add(file) {
    const reader = new FileReader();
    await new Promise((onload, onerror) => Object.assign(reader, { onload, onerror }).readAsDataURL(file));
    const id = crypto.getRandomValues(new Uint32Array(2)).join("-");
    const content = String(reader.result).split("base64,")[1] ?? "";
    this.files.set(id, content);
    await this.runTransaction((store) => store.put(content, id));
    return id;
  }

  /** Resolves without an error if IndexedDB is unavailable. @param {(store: IDBObjectStore) => void} operation */
  runTransaction(operation) {
    return new Promise((resolve) => {
      const request = indexedDB.open(WORK_KEY);
      request.onupgradeneeded = () => request.result.createObjectStore("files");
      request.onerror = resolve;
      request.onsuccess = () => {
        const transaction = request.result.transaction("files", "readwrite");
        transaction.oncomplete = transaction.onabort = resolve;
        operation(transaction.objectStore("files"));
        request.result.close();
      };
    }).catch(() => {});
  }
}
