"""Undo and browser storage in the "Your own" tab, in Chromium."""

import json
import zipfile

import pytest
from playwright.sync_api import expect

from tests.support.sketches import CP1252_TABLE, THREE_COLUMN_TABLE

pytestmark = pytest.mark.integration

DISABLE_STORAGE = """for (const name of ["getItem", "setItem"]) {
  const original = Storage.prototype[name];
  Storage.prototype[name] = function (key, ...rest) {
    if (key.startsWith("smallfm")) throw new DOMException("disabled", "SecurityError");
    return original.call(this, key, ...rest);
  };
}
indexedDB.open = () => { throw new DOMException("disabled", "SecurityError"); };"""
BLOCK_SYNC_EVENTS = """for (const type of ["storage", "focus", "pageshow", "visibilitychange"]) {
  addEventListener(type, (event) => event.stopImmediatePropagation());
}"""
BUMP = [0.1, 0.2]
CHOICE = [0.5, 0.5, -0.5, -0.5]
STROKE = {"pen": "blue", "points": [[0, 0], [0.5, 0]]}
WORD_WORK = {"kind": "word", "word": "FLOW", "strokes": [], "table": None, "label": None}


def upload_cp1252_table(tab):
    """Store the table in IndexedDB, and return its id and name."""
    tab.upload_table("old.csv", CP1252_TABLE)
    table_id = tab.page.evaluate("JSON.parse(localStorage['smallfm-own']).steps.at(-1).table.id")
    return {"id": table_id, "name": "old.csv"}


def replace_local_storage(tab, items):
    texts = {key: json.dumps(value) for key, value in items.items()}
    tab.page.evaluate(
        "texts => { localStorage.clear(); Object.assign(localStorage, texts) }", texts
    )
    tab.reload()


def assert_stored_work_is_restored(tab):
    """The history is a word, a drawing and a table, each with BUMP and CHOICE. λ is 0.03."""
    expected = {"bumps": [BUMP], "choices": [CHOICE]}
    expect(tab.page.locator("#own-x")).to_have_value("größe")
    assert tab.get_reward() == expected
    for kind in ("drawing", "word"):
        tab.click_buttons("Undo")
        expect(tab.page.locator(f"[data-kind={kind}]")).to_have_attribute("aria-pressed", "true")
        assert tab.get_reward() == expected
    expect(tab.page.locator("#own-stage canvas")).to_have_attribute("data-lam", "0.03")


def test_edit_history_survives_reload(tab, open_sketch_tab):
    page, initial_commands = tab.page, tab.get_commands()
    tab.click_buttons("Compare", "A", "B")
    choices = tab.wait_for_view()["choices"]
    tab.click_buttons("Bumps")
    page.mouse.click(*tab.to_viewport(0.8, 0.8))
    assert tab.wait_for_view()["choices"] == choices
    assert len(tab.view["bumps"]) == 1
    word_commands = tab.get_commands()
    page.fill("#own-word", "FLOW ")  # not an edit
    assert tab.get_commands() == word_commands
    tab.draw_two_classes()
    drawing_commands = tab.get_commands()
    page.locator("#own-lam [type=range]").press("Home")

    tab.reload()
    assert tab.get_commands() == drawing_commands
    expect(page.locator("#own-stage canvas")).to_have_attribute("data-lam", "0.03")
    tab.click_buttons("Clear drawing")
    expect(page.locator("#own-download")).to_be_disabled()
    tab.click_buttons("Undo")
    assert tab.get_commands() == drawing_commands
    tab.click_buttons(*["Undo"] * 6)
    assert tab.get_commands() == initial_commands
    expect(page.locator("#own-undo")).to_be_disabled()
    page.keyboard.press("Control+Shift+Z")
    assert tab.get_commands() != initial_commands
    assert open_sketch_tab().get_commands() == initial_commands  # another visitor


def test_table_with_selected_columns_and_class_survives_reload(tab):
    rows = "".join(f"{row},{row * row},{('left', '<b>x</b>')[row % 2]}\n" for row in range(20))
    tab.upload_table("t.csv", f"a,b,side\n{rows}".encode())
    tab.page.select_option("#own-y", "a")
    tab.wait_for_view()
    tab.page.select_option("#own-class", label="<b>x</b>")
    expected = tab.get_commands()
    tab.reload()
    assert tab.get_commands() == expected
    assert tab.view["sketch"]["name"] == "<b>x</b>"
    with tab.page.expect_download() as download:
        tab.page.click("#own-download")
    file_names = zipfile.ZipFile(download.value.path()).namelist()
    assert set(file_names) == {"points.csv", "reward.json", "train.sh"}


def test_upload_works_without_browser_storage(open_sketch_tab):
    tab = open_sketch_tab(DISABLE_STORAGE)
    tab.upload_table("t.csv", b"x,y\n1,2\n3,5\n4,1\n")
    assert len(tab.wait_for_view()["sketch"]["points"]) == 3


def test_browser_tabs_share_work_and_uploads(tab):
    second_tab = tab.open_second_tab()
    second_tab.upload_table("t.csv", THREE_COLUMN_TABLE)
    second_tab.click_buttons("Compare", "A", "B")
    expected = second_tab.get_commands()
    expect(tab.page.locator("#own pre")).to_have_text(expected)
    tab.page.locator("#own-lam [type=range]").press("Home")
    second_tab.reload()
    assert second_tab.get_commands() == expected


def test_tab_that_missed_storage_events_keeps_newer_work(open_sketch_tab):
    stale_tab = open_sketch_tab(BLOCK_SYNC_EVENTS)
    tab = stale_tab.open_second_tab()
    tab.page.fill("#own-word", "NEW")
    expected = tab.get_commands()
    stale_tab.page.locator("#own-lam [type=range]").press("Home")
    tab.reload()
    assert tab.get_commands() == expected
    stale_tab.page.fill("#own-word", "OLD")
    tab.reload()
    expect(tab.page.locator("#own-word")).to_have_value("OLD")
    tab.click_buttons("Undo")
    assert tab.get_commands() == expected


def test_work_in_first_storage_format_is_migrated(tab):
    work = WORD_WORK | {"bumps": [BUMP], "choices": [CHOICE]}
    steps = [
        work | {"bumps": [*tab.view["bumps"], BUMP]},
        work | {"kind": "drawing", "strokes": [STROKE]},
        work | {"kind": "table", "table": upload_cp1252_table(tab) | {"encoding": "cp1252"}},
    ]
    settings = {"lambda": "0.03", "tool": "bumps"}
    replace_local_storage(tab, {"smallfm-own": {"steps": steps, "settings": settings}})
    assert_stored_work_is_restored(tab)
    tab.reload()
    expect(tab.page.locator("#own-stage canvas")).to_have_attribute("data-lam", "0.03")


def test_work_in_current_storage_format_is_loaded(tab):
    """Pins the keys and field names in visitors' localStorage."""
    table = upload_cp1252_table(tab) | {"options": {"encoding": "cp1252"}}
    reward = {"bumps": [[0.3, 0.3], BUMP], "defaultBumps": [[0.3, 0.3]], "choices": [CHOICE]}
    points_hash = "a17934f05f4d7fdd"
    work = WORD_WORK | {
        "rewards": dict.fromkeys(('{"word":"FLOW"}', "drawing", points_hash), reward)
    }
    steps = [
        work,
        work | {"kind": "drawing", "strokes": [STROKE]},
        work | {"kind": "table", "table": table},
    ]
    settings = {"lambda": "0.03", "tool": "bumps"}
    replace_local_storage(tab, {"smallfm-own": {"steps": steps}, "smallfm-own-settings": settings})
    assert_stored_work_is_restored(tab)
