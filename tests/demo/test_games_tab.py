"""The "Monkey and lottery" tab."""

import pytest
from playwright.sync_api import expect

from smallfm.demo.games_tab import GamesTab
from smallfm.demo.work_queue import WorkQueues


@pytest.mark.integration
def test_slider_redraws_tall_figure_on_phone(open_page, server):
    page = open_page(server.url, 390, 720)
    page.get_by_role("tab", name="Monkey and lottery").click()
    image = page.locator("#games img[src]")
    initial_url = image.get_attribute("src")
    with page.expect_request(lambda request: '"alpha":100' in (request.post_data or "")):
        page.locator("#games-alpha [type=range]").press("End")
    expect(image).not_to_have_attribute("src", initial_url)
    expect(page.locator("#games-alpha [name]")).to_have_value("100")
    expect(image).to_have_js_property("naturalWidth", 840)
    expect(image).to_be_in_viewport(ratio=0.95)


def test_lottery_terms_are_stated():
    terms = "costs 50, and 1 ticket in 100 wins a prize of 100. So it loses 49 on average"
    assert terms in GamesTab(WorkQueues()).render_html()
