"""Editing points and rewards in the "Your own" tab, in Chromium."""

import shlex
import zipfile
from pathlib import Path

import pytest
import torch
from playwright.sync_api import expect

from smallfm import Pipeline
from smallfm.core.types import VIEW_HALF_WIDTH
from smallfm.demo.sketch_frames import Sketch, create_sketch_model, select_sketch_grid
from smallfm.demo.sketch_reward import RewardSpec
from smallfm.demo.sketches import describe_source
from smallfm.flow.lattice import create_nodes
from smallfm.training import cli
from tests.support.helpers import MARKUP_CLASS_NAMES, run_command
from tests.support.sketches import CP1252_TABLE, THREE_COLUMN_TABLE, create_workbook

PHONE = {"width": 390, "height": 720, "has_touch": True, "is_mobile": True}
MARKUP_TABLE = "a,b,c,flat,kind\n" + "".join(
    f"{row},{row * row},{-row},7,{MARKUP_CLASS_NAMES[row % 5]}\n" for row in range(20)
)


@pytest.fixture
def train_download(training_without_card, tmp_path, monkeypatch):
    """Runs the page's commands on its download, and checks the model against the figure."""

    def train_model(tab):
        unzip, change_directory, train = map(shlex.split, tab.get_commands().splitlines())
        with tab.page.expect_download() as download:
            tab.page.click("#own-download")
        download.value.save_as(tmp_path / download.value.suggested_filename)
        monkeypatch.chdir(tmp_path)
        assert unzip[:3] == ["python", "-m", "zipfile"]
        assert (change_directory[0], train[0]) == ("cd", "smallfm-train")
        zipfile.main(unzip[3:])
        monkeypatch.chdir(change_directory[1])
        assert run_command(cli.main, *train[1:], "--quick") is None
        model, nodes = Pipeline.from_pretrained(train[2]).model, create_nodes(97, VIEW_HALF_WIDTH)
        expected_points = torch.tensor(tab.view["sketch"]["points"])
        expected_reward = RewardSpec.from_request(tab.view).create_reward()
        assert torch.allclose(model.data.points, expected_points, atol=1e-4)
        assert torch.allclose(model.reward(nodes), expected_reward(nodes), atol=1e-3)
        return model

    return train_model


@pytest.mark.integration
def test_word_trains_as_displayed(tab, train_download):
    tab.page.fill("#own-word", "III")
    model = train_download(tab)
    assert model.data.units.scale[0] == model.data.units.scale[1]
    assert len(model.reward.bumps) == len(tab.view["bumps"]) > 0


@pytest.mark.integration
def test_drawing_with_preferences_trains_as_displayed(tab, train_download):
    tab.draw_two_classes()
    tab.wait_for_view()
    tab.click_buttons("Bumps", "Add", "Compare", "A", "B", "A")
    assert train_download(tab).data.classes == ("blue", "orange")
    assert len(tab.view["choices"]) == 3 and len(tab.view["bumps"]) == 1


@pytest.mark.integration
def test_table_trains_as_displayed(tab, train_download):
    rows = (f"{39.1 + row:.1f},{row * row},{('left', 'right')[row % 2]}\n" for row in range(30))
    tab.upload_table("t.csv", f"length,mass,side\n{''.join(rows)}".encode())
    assert train_download(tab).data.classes == ("left", "right")
    assert "\n39.1,0,left\n" in Path("points.csv").read_text(encoding="utf-8")


def test_bump_moves_by_mouse_and_keyboard(tab):
    initial_bumps, (x, y) = tab.view["bumps"], tab.locate_last_bump()
    tab.drag_mouse((x, y), (x - 40, y - 60))
    *other_bumps, (bump_x, bump_y) = tab.wait_for_view()["bumps"]
    assert other_bumps == initial_bumps[:-1]
    assert bump_x < initial_bumps[-1][0] - 0.1 and bump_y > initial_bumps[-1][1] + 0.2
    assert tab.locate_last_bump() == pytest.approx((x - 40, y - 60), abs=1)
    tab.page.keyboard.press("ArrowRight")
    assert tab.wait_for_view()["bumps"] == [*other_bumps, [pytest.approx(bump_x + 0.04), bump_y]]


@pytest.mark.integration
def test_previous_figure_plays_while_deleted_bump_is_solved(tab):
    page, initial_bumps, stalled = tab.page, tab.view["bumps"], []
    page.route("**/own-slides", lambda route: stalled.append(route))
    with page.expect_request(
        lambda request: (
            request.url.endswith("own-slides")
            and request.post_data_json["view"]["bumps"] != initial_bumps
        )
    ):
        page.locator("#own .bump").last.press("Delete")
    page.click("#own-time .play")
    page.wait_for_function("document.querySelector('#own-stage canvas').dataset.time % 1 > 0.2")
    expect(page.locator("#own-download")).to_be_disabled()
    stalled[-1].fallback()
    assert tab.wait_for_view()["bumps"] == initial_bumps[:-1]


@pytest.mark.integration
def test_bump_moves_by_touch(open_sketch_tab):
    tab = open_sketch_tab(**PHONE)
    (x, y), initial_bumps = tab.locate_last_bump(), tab.view["bumps"]
    session = tab.page.context.new_cdp_session(tab.page)
    for phase, ys in (("Start", [y]), ("Move", [y - 20]), ("Move", [y - 50]), ("End", [])):
        points = [{"x": x, "y": touch_y} for touch_y in ys]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{phase}", "touchPoints": points})
    assert tab.locate_last_bump() == pytest.approx((x, y - 50), abs=1)
    assert tab.wait_for_view()["bumps"][:-1] == initial_bumps[:-1]


@pytest.mark.integration
def test_figure_and_controls_fit_phone_viewport(open_sketch_tab):
    tab = open_sketch_tab(**PHONE)
    tab.click_buttons("Compare")
    for selector in ("#own-stage canvas", "#own-a", "#own-b", "#own-lam", "[data-kind=word]"):
        expect(tab.page.locator(selector)).to_be_in_viewport(ratio=0.99)
    get_font_sizes = "all => all.map((element) => parseFloat(getComputedStyle(element).fontSize))"
    assert min(tab.page.locator("#own *").evaluate_all(get_font_sizes)) >= 12
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


@pytest.mark.integration
def test_column_error_persists_until_another_column_is_selected(tab):
    page, error = tab.page, tab.page.locator("#own-problem")
    tab.upload_table("t.csv", MARKUP_TABLE.encode())
    expect(page.locator("#own-x option")).to_have_text(["a", "b", "c", "flat"])
    page.select_option("#own-y", "flat")
    expect(error).to_contain_text("'flat' is constant")
    page.locator("#own-lam [type=range]").press("End")
    expect(page.locator("#own-stage canvas")).to_have_attribute("data-lam", "none")
    expect(error).to_contain_text("'flat' is constant")
    page.select_option("#own-y", "a")
    tab.wait_for_view()
    expect(error).to_be_empty()


@pytest.mark.integration
def test_comparisons_use_points_of_selected_class(tab):
    page = tab.page
    tab.upload_table("t.csv", MARKUP_TABLE.encode())
    expect(page.locator("#own-class option")).to_have_text(["all classes", *MARKUP_CLASS_NAMES])
    page.select_option("#own-class", label="<b>x</b>")
    tab.click_buttons("Compare", "A", "B", "B")
    view = tab.wait_for_view()
    points = view["sketch"]["points"]
    assert len(points) == 4 and len(view["choices"]) == 3
    assert all(choice[:2] in points and choice[2:] in points for choice in view["choices"])
    assert not page.locator("#own b").count()


@pytest.mark.integration
def test_preferences_for_one_letter_steer_samples_to_it(tab):
    default_bumps, description = tab.view["bumps"], describe_source({"word": "FLOW"})
    word, *letter_sketches = description["sketches"]
    letters = {sketch["name"]: torch.tensor(sketch["points"]) for sketch in letter_sketches}
    tab.click_buttons("Compare")
    for indices in description["questions"][0][:20]:
        pair = torch.tensor(word["points"])[indices]
        tab.click_buttons("AB"[(pair - letters["O"].mean(dim=0)).norm(dim=1).argmin()])
    view = tab.wait_for_view()
    assert len(view["choices"]) == 20 and view["bumps"] == []
    sketch, reward_spec = Sketch.from_request(view["sketch"]), RewardSpec.from_request(view)
    model = create_sketch_model(sketch, reward_spec, select_sketch_grid(1))
    samples = Pipeline.from_model(model).sample(1000, lam=1).points
    distances = torch.stack([torch.cdist(samples, x).amin(dim=1) for x in letters.values()])
    assert (distances.argmin(dim=0) == list(letters).index("O")).float().mean() > 0.85
    tab.click_buttons("Clear 20 answers")
    assert tab.get_reward()["bumps"] == default_bumps != []


@pytest.mark.integration
def test_preference_removes_only_unmoved_default_bumps(tab):
    x, y = tab.locate_last_bump()
    tab.drag_mouse((x, y), (x - 40, y - 60))
    moved_bump = tab.wait_for_view()["bumps"][-1]
    tab.click_buttons("Compare", "A")
    assert tab.get_reward()["bumps"] == [moved_bump]


@pytest.mark.integration
def test_each_source_keeps_its_own_reward(tab):
    page = tab.page

    def set_reward():
        """Check that the new source inherited no reward, and give it one."""
        inherited = tab.get_reward()
        assert inherited["choices"] == [] and len(inherited["bumps"]) > 1
        tab.click_buttons("Compare", "A", "Bumps", "Add")
        reward = tab.get_reward()
        assert len(reward["choices"]) == len(reward["bumps"]) == 1
        return reward

    word_reward = set_reward()
    page.fill("#own-word", "WOLF")
    set_reward()
    page.fill("#own-word", "FLOW")
    assert tab.get_reward() == word_reward

    tab.upload_table("t.csv", THREE_COLUMN_TABLE)
    table_reward = set_reward()
    page.select_option("#own-y", "c")
    set_reward()
    page.select_option("#own-y", "b")
    assert tab.get_reward() == table_reward
    tab.upload_table("other.csv", THREE_COLUMN_TABLE.replace(b",-", b","))
    set_reward()

    tab.draw_two_classes()
    drawing_reward = set_reward()
    tab.click_buttons("Pen")
    tab.draw_stroke((0.1, 0.8), (0.3, 0.8))
    assert tab.get_reward() == drawing_reward
    tab.click_buttons("Clear drawing")
    tab.draw_two_classes()
    set_reward()
    tab.click_buttons("Word")
    assert tab.get_reward() == word_reward


@pytest.mark.integration
def test_encoding_list_decodes_upload(tab):
    tab.upload_table("old.csv", CP1252_TABLE)
    tab.page.get_by_label("Encoding").select_option(label="Western")
    expect(tab.page.locator("#own-x")).to_have_value("größe")


@pytest.mark.integration
def test_each_table_ambiguity_has_editable_list(tab, train_download):
    page, error = tab.page, tab.page.locator("#own-problem")
    summary = [["low", "high"], [1, 2], [3, 7], [4, 1]]
    cities = [[row, f"{row + 1},652", 10 + row * row % 7] for row in range(12)]
    workbook = create_workbook(
        summary, [["area", "Mean", "Mean"], *cities], names=["<b>x", "Cities"]
    )
    tab.upload_table("two.xlsx", workbook)
    expect(error).to_contain_text("Choose under “Sheet”.")
    sheet = page.locator("[data-option=sheet]")
    expect(sheet.locator("option")).to_contain_text(["Choose…", "<b>x", "Cities"])
    sheet.select_option("0")
    expect(page.locator("#own-notes")).to_contain_text("3 rows")
    page.select_option("#own-x", "high")
    tab.click_buttons("Compare", "A")
    summary_reward = tab.get_reward()

    sheet.select_option("1")
    expect(error).to_contain_text("Choose under “Decimal mark”.")
    page.get_by_label("Decimal mark").select_option(label="1,652 is 1.652")
    tab.wait_for_view()
    page.select_option("#own-x", "Mean (2)")
    tab.wait_for_view()
    page.select_option("#own-y", "Mean (1)")
    tab.wait_for_view()
    page.get_by_label("Decimal mark").select_option(label="point: 1,234.5")
    tab.reload()
    assert tab.get_reward()["choices"] == []
    data = train_download(tab).data
    assert data.units.to_data(data.points)[0].tolist() == pytest.approx([10, 1652], abs=0.01)

    sheet.select_option("0")
    expect(page.get_by_label("Decimal mark")).to_have_count(0)
    page.select_option("#own-x", "high")
    assert tab.get_reward() == summary_reward
    page.get_by_label("Header").select_option(label="row 2")
    expect(page.locator("#own-notes")).to_contain_text("2 rows")
