const COPIED_MARK_MS = 1500;

/**
 * `querySelector` for an element that the template guarantees.
 * @param {ParentNode} root @param {string} selector @returns {any}
 */
export function getElement(root, selector) {
  return root.querySelector(selector);
}

/** @param {number} milliseconds */
export function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** Copy to the clipboard, or show `text` in a prompt if access is denied. @param {HTMLElement} button @param {string} text */
export async function copyText(button, text) {
  try {
    await navigator.clipboard.writeText(text);
    button.classList.add("copied");
    setTimeout(() => button.classList.remove("copied"), COPIED_MARK_MS);
  } catch {
    prompt("Copy this:", text);
  }
}
