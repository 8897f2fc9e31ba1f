"""The "Images" tab, in Chromium. The tests share one page, and each restores its state."""

import pytest
from playwright.sync_api import expect

from tests.support.server import wait_until_loaded

pytestmark = pytest.mark.integration

# After the next repaint. It reads the canvas, since a screenshot would include the focus outline.
READ_LEFT_PANEL = """async (canvas) => {
  await new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)));
  const crop = document.createElement("canvas");
  Object.assign(crop, { width: canvas.width / 3.2, height: canvas.height });
  crop.getContext("2d").drawImage(canvas, 0, 0);
  return crop.toDataURL();
}"""
MIN_PANEL_PNG_BYTES = 10_000  # a blank panel compresses to less


@pytest.fixture(scope="module")
def page(chromium, server):
    """The tab with every bundle loaded, and with further requests blocked."""
    viewport, errors = {"width": 1366, "height": 768}, []
    with chromium.new_context(viewport=viewport, reduced_motion="reduce") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(server.url)
        page.get_by_role("tab", name="Images").click()
        wait_until_loaded(page, "images-")
        page.route("**/player/images", lambda route: route.abort())
        yield page
    assert not errors


def test_slider_uses_prefetched_bundles(page):
    slider, canvas = page.locator("#images-lam [type=range]"), page.locator("#images-stage canvas")
    initial_index, initial_lam = slider.input_value(), canvas.get_attribute("data-lam")
    slider.press("End")
    expect(canvas).to_have_attribute("data-lam", "none")
    expect(page.locator(".sentence:visible")).to_contain_text("Zalando")
    slider.fill(initial_index)
    expect(canvas).to_have_attribute("data-lam", initial_lam)


def test_arrow_key_enlarges_image_and_escape_restores_panel(page):
    canvas = page.locator("#images-stage canvas")
    initial_panel = canvas.evaluate(READ_LEFT_PANEL)
    assert len(initial_panel) * 3 / 4 > MIN_PANEL_PNG_BYTES
    canvas.press("ArrowRight")
    assert canvas.evaluate(READ_LEFT_PANEL) != initial_panel
    canvas.press("Escape")
    assert canvas.evaluate(READ_LEFT_PANEL) == initial_panel


def test_caption_has_model_credit(page):
    expect(page.locator(".sentence:visible")).to_contain_text("Zalando")
