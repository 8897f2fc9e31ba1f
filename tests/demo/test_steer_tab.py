"""The "Steer the flow" tab, in Chromium."""

import shlex
import shutil
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from smallfm import cli
from tests.support.helpers import MARKUP_CLASS_NAMES, run_command
from tests.support.server import start_server, wait_until_loaded

BUNDLES_URL = "**/player/slides"
CLIPBOARD_PERMISSIONS = ["clipboard-read", "clipboard-write"]
MEASURE_MIN_FONT_SIZE = """() => new Promise((resolve) => {
  const [sizes, canvas] = [[], document.querySelector("#stage canvas")];
  const { fillText } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.fillText = function (...parameters) {
    sizes.push((parseFloat(this.font) * canvas.clientWidth) / canvas.width);
    fillText.apply(this, parameters);
  };
  document.body.classList.add("repaint");
  setTimeout(() => resolve(Math.min(...sizes)), 300);
})"""


@pytest.fixture
def open_tab(open_page, server):
    return lambda query="", **options: open_page(server.url + query, **options)


def get_metric_cells(page, title):
    return page.locator("#figures tr", has_text=title).locator("td")


def expect_reward(page, pipe, *arguments, **options):
    """Wait until the page shows the mean reward of `pipe.sample` for these arguments."""
    reward = pipe.sample(512, *arguments, **options).reward.mean()
    expect(get_metric_cells(page, "mean reward").last).to_have_text(f"{reward:.2f}")


def select_radio(page, group_id, caption):
    page.locator(f"#{group_id}").get_by_label(caption, exact=True).check()


def enter_lam(page, text):
    text_input = page.locator("#lam input[type=text]")
    text_input.fill(text)
    text_input.press("Enter")


def block_next_request(page):
    """Leave the next request for bundles pending. The returned list receives its route."""
    stalled = []
    page.route(BUNDLES_URL, lambda route: route.continue_() if stalled else stalled.append(route))
    return stalled


def read_clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def test_slider_uses_prefetched_bundles_and_keeps_playing(open_tab, pipe):
    page, requested_urls = open_tab(), []
    expect_reward(page, pipe, 3, 1.0)
    select_radio(page, "label", "5")
    expect_reward(page, pipe, 5, 1.0)
    wait_until_loaded(page)
    page.on("request", lambda request: requested_urls.append(request.url))
    canvas, slider = page.locator("#stage canvas"), page.locator("#lam input[type=range]")
    slider.press("Home")
    expect(canvas).to_have_attribute("data-lam", "0.03")
    expect_reward(page, pipe, 5, 0.03)
    expect(page.locator(".sentence").first).to_contain_text("leave the class")
    slider.press("ArrowRight")
    expect(canvas).to_have_attribute("data-lam", "0.04")
    expect(canvas).not_to_have_attribute("data-time", canvas.get_attribute("data-time"))
    slider.press("End")
    expect_reward(page, pipe, 5, None)
    assert len(page.locator("#figures polyline.reward").get_attribute("points").split()) == 2 * 27
    assert not [url for url in requested_urls if "player" in url]


@pytest.mark.integration
def test_typed_lam_is_simulated_and_persists_across_classes(open_tab, pipe):
    page = open_tab()
    enter_lam(page, "0.137")
    expect(page.locator("#stage canvas")).to_have_attribute("data-lam", "0.137")
    page.locator("#label input:checked").press("ArrowRight")
    expect_reward(page, pipe, 4, 0.137)


@pytest.mark.integration
def test_typed_lam_out_of_range_reverts_to_last_valid_value(open_tab):
    page = open_tab()
    enter_lam(page, "0.137")
    expect(page.locator("#stage canvas")).to_have_attribute("data-lam", "0.137")
    enter_lam(page, "99")
    expect(page.locator("#stage .problem")).to_contain_text("from 0.03 to 10")
    expect(page.locator("#lam input[type=text]")).to_have_value("0.137")


@pytest.mark.integration
@pytest.mark.parametrize(("width", "height"), [(1366, 768), (390, 720)])
def test_preloaded_figure_is_legible_and_stays_in_viewport(open_page, server, width, height):
    page = open_page("about:blank", width=width, height=height)
    page.route(BUNDLES_URL, lambda route: route.abort())
    page.goto(server.url)
    expect(page.locator("#stage canvas")).to_have_attribute("data-lam", "1")
    for selector in ("#stage canvas", ".sentence", "#label", "#lam"):
        expect(page.locator(selector).first).to_be_in_viewport(ratio=0.99)
    assert 12 <= page.evaluate(MEASURE_MIN_FONT_SIZE) < 40
    page.get_by_text("More to see").click()
    for control in ("#alpha [type=range]", "[name=seed]", "#time input", "#download"):
        page.locator(control).focus()
        for selector in (control, "#stage canvas"):
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.integration
def test_failed_request_is_reported_and_retried(open_tab, pipe):
    page = open_tab()
    wait_until_loaded(page)
    page.route(BUNDLES_URL, lambda route: route.abort())
    select_radio(page, "label", "5")
    expect(page.locator("#stage .problem")).to_contain_text("Trying again")
    page.select_option("#format", "svg")
    with page.expect_request("**/player/file") as download_request:
        page.click("#download")
    assert download_request.value.post_data_json["view"]["label"] == "3"  # still on screen
    page.unroute(BUNDLES_URL)
    expect_reward(page, pipe, 5, 1.0)
    expect(page.locator("#stage .status")).to_be_empty()


@pytest.mark.integration
def test_request_without_heartbeat_is_retried(open_tab, pipe):
    page = open_tab(reduced_motion="reduce")
    wait_until_loaded(page)
    block_next_request(page)
    select_radio(page, "label", "6")
    expect(page.locator("#stage .status")).to_have_text("Working…")
    expect_reward(page, pipe, 6, 1.0)


@pytest.mark.integration
def test_stale_response_does_not_replace_newer_figure(open_tab, pipe):
    page = open_tab()
    wait_until_loaded(page)
    stalled = block_next_request(page)
    with page.expect_request(BUNDLES_URL):
        select_radio(page, "label", "0")
    select_radio(page, "label", "5")
    expect_reward(page, pipe, 5, 1.0)
    stalled[0].continue_()
    wait_until_loaded(page)
    assert "class 5" in page.get_attribute("#stage canvas", "aria-label")


@pytest.mark.integration
def test_copied_link_restores_view(open_tab, pipe):
    page = open_tab(permissions=CLIPBOARD_PERMISSIONS)
    select_radio(page, "label", "1")
    page.get_by_text("More to see").click()
    page.get_by_label("Trails").check()
    page.get_by_label("value function").check()
    page.locator("#lam input[type=range]").press("ArrowRight")
    page.locator("#time input").fill("0.8")
    page.get_by_role("button", name="Copy link").click()
    link = read_clipboard(page)
    page.wait_for_url(link)
    page.goto(link)
    expect_reward(page, pipe, 1, 1.25)
    expect(page.locator("#stage canvas")).to_have_attribute("data-time", "0.8")
    expect(page.get_by_label("Trails")).to_be_checked()
    expect(page.get_by_label("value function")).to_be_checked()


@pytest.mark.integration
def test_code_snippets_reproduce_download(open_tab, pipe, tmp_path, monkeypatch):
    query = "?label=1&lambda=1.25&trails=true&background=value&play=false&time=0.8"
    page = open_tab(query, color_scheme="dark", permissions=CLIPBOARD_PERMISSIONS)
    expect_reward(page, pipe, 1, 1.25)
    page.select_option("#format", "png")
    with page.expect_download() as download:
        page.click("#download")
    expected, path = download.value.path().read_bytes(), tmp_path / "smallfm.png"
    page.get_by_text("Draw this yourself").click()
    page.get_by_role("button", name="Copy the command").click()
    arguments = shlex.split(read_clipboard(page))[1:]
    assert {"--trails", "value", "dark", "1.25", "0.8"} <= set(arguments)
    monkeypatch.chdir(tmp_path)
    assert run_command(cli.main, *arguments) is None
    assert path.read_bytes() == expected
    path.unlink()
    exec(page.locator("[data-text=python]").text_content(), {})
    assert path.read_bytes() == expected


@pytest.mark.integration
def test_copied_link_omits_access_token_and_page_keeps_it(open_tab, server, pipe):
    page = open_tab("?__sign=secret&other=1&seed=2#secret", permissions=CLIPBOARD_PERMISSIONS)
    select_radio(page, "label", "5")
    page.wait_for_url(lambda url: "label=5" in url)
    page.get_by_role("button", name="Copy link").click()
    assert read_clipboard(page) == f"{server.url}/?label=5&seed=2"
    assert parse_qs(urlsplit(page.url).query)["__sign"] == ["secret"]
    page.reload()
    expect_reward(page, pipe, 5, 1.0, seed=2)


@pytest.mark.integration
def test_link_sets_valid_fields_and_ignores_invalid_ones(open_tab, pipe):
    page = open_tab("?compare=soft&temperature=0.1&label=nonsense&lambda=0.32&seed=1.5")
    expect_reward(page, pipe, 3, alpha=0.1)
    expect(page.locator("#stage canvas")).to_have_attribute("data-lam", "0.32")


@pytest.mark.integration
def test_conditional_step_compares_on_class_rates(open_tab, pipe):
    page = open_tab()
    expect_reward(page, pipe, 3, 1.0)
    select_radio(page, "step", "2 Conditional")
    expect(page.locator("#figures")).not_to_contain_text("mean reward")
    percentages = get_metric_cells(page, "on class").all_text_contents()
    pretrained, conditional = (int(text.removesuffix("%")) for text in percentages)
    assert 10 < pretrained < 25 < 97 < conditional


@pytest.mark.integration
def test_invalid_seed_does_not_block_other_controls(open_tab, pipe):
    page = open_tab("?seed=1.5&label=5")
    expect_reward(page, pipe, 5, 1.0)
    page.get_by_text("More to see").click()
    page.get_by_label("Seed").fill("-3")
    expect(page.locator("#stage .problem")).to_contain_text("Seed")
    page.get_by_label("Seed").fill("")
    select_radio(page, "label", "0")
    expect_reward(page, pipe, 0, 1.0)
    expect(page.locator("#stage .status")).to_be_empty()


@pytest.mark.integration
def test_model_and_class_names_are_escaped(open_page, model_with_markup_class_names, tmp_path):
    name = "${1+1} {{value}} `x` @children"
    model_directory = shutil.copytree(model_with_markup_class_names, tmp_path / name)
    with start_server(SMALLFM_MODEL=str(model_directory)) as server:
        page = open_page(server.url)
        expect(page.locator("#masthead")).to_contain_text(f"Showing {name} (")
        expect(page.locator("#label label")).to_have_text([*MARKUP_CLASS_NAMES, "all"])
        select_radio(page, "label", "<b>x</b>")
        expect(page.locator("[data-text=command]")).to_contain_text("--label '<b>x</b>'")
        assert not page.locator("b", has_text="x").count()
        assert str(tmp_path) not in page.content()
