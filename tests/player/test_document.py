"""The contents of an exported HTML file, and the static site's links."""

import pytest

from smallfm.player.slider import format_slider_value
from smallfm.player.static import render_static_page
from smallfm.render import animate
from tests.support.frames import read_bundles
from tests.support.helpers import expect_error


@pytest.fixture(scope="module")
def single_bundle_html(small_pipe, tmp_path_factory):
    path = tmp_path_factory.mktemp("document") / "a.html"
    animate(small_pipe, path, layout="pretrained", title="</title><b>", particles=16)
    return path.read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def site_url(small_pipe, tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "index.html"
    path.write_text(render_static_page(small_pipe.model), encoding="utf-8")
    return path.as_uri()


def test_requested_lam_is_added_to_slider(small_pipe, tmp_path):
    lam = 1.2345 * small_pipe.lam_range[0]
    path = animate(small_pipe, tmp_path / "a.html", lam=lam, particles=64, arrows="none")
    bundles = read_bundles(path.read_text(encoding="utf-8"))
    assert format_slider_value(lam) in {bundle["lam"] for bundle in bundles}


def test_layout_without_class_or_lam_has_one_bundle(single_bundle_html):
    assert len(read_bundles(single_bundle_html)) == 1


def test_title_is_escaped(single_bundle_html):
    assert "<b>" not in single_bundle_html


def test_script_has_no_network_url(single_bundle_html):
    assert "http" not in single_bundle_html.split("<script>")[1]


def test_too_many_paths_raise(small_pipe, tmp_path):
    with expect_error("at most 4,000,000 paths.*particles=100,000"):
        animate(small_pipe, tmp_path / "a.html", particles=100_000)


@pytest.mark.integration
def test_copied_link_omits_access_token(open_page, site_url):
    page = open_page(f"{site_url}?__sign=secret&label=0#secret")
    page.evaluate("navigator.clipboard.writeText = async (text) => (window.copied = text); null")
    page.get_by_role("button", name="Copy a link").click()
    assert page.evaluate("window.copied") == f"{site_url}?label=0"


@pytest.mark.integration
def test_address_bar_keeps_access_token(open_page, site_url):
    page = open_page(f"{site_url}?__sign=secret&label=0#secret")
    page.locator("#label").get_by_label("all").check()
    page.wait_for_url(f"{site_url}?__sign=secret&label=-1#secret")
