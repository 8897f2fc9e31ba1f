import pytest

from smallfm.player import assets


@pytest.fixture
def link_sources(monkeypatch):
    """Link `demo/main.js` from a dict of path → source."""

    def link(sources):
        monkeypatch.setattr(assets, "read_assets", sources.__getitem__)
        return assets.link_modules("demo/main.js")

    return link


def test_modules_run_once_in_separate_scopes(link_sources, open_page):
    script = link_sources(
        {
            "player/base.js": "const offset = 1; globalThis.loads = (globalThis.loads ?? 0) + 1;\n"
            "export function add(x) { return x + offset; }",
            "demo/middle.js": 'import {\n  add,\n} from "../player/base.js";\n'
            "const offset = 10;\nexport const total = add(offset);",
            "demo/main.js": 'export { total } from "./middle.js";\n'
            'export { add } from "../player/base.js";',
        }
    )
    page = open_page("about:blank")
    page.add_script_tag(content=script)
    result = page.evaluate("[smallfm.total, smallfm.add(2), loads, typeof offset, typeof add]")
    assert result == [11, 3, 1, "undefined", "undefined"]


def test_import_cycle_raises(link_sources):
    sources = {
        "demo/main.js": 'import { b } from "./other.js";',
        "demo/other.js": 'import { a } from "./main.js";',
    }
    with pytest.raises(ValueError, match=r"demo/main\.js -> demo/other\.js -> demo/main\.js"):
        link_sources(sources)


@pytest.mark.parametrize(
    "statement",
    [
        'import a from "./other.js";',
        'import * as a from "./other.js";',
        'import { a as b } from "./other.js";',
        'import { a } from "package";',
        "export default 1;",
        "export let a = 1;",
    ],
)
def test_unsupported_syntax_raises(link_sources, statement):
    with pytest.raises(ValueError, match=r"Unsupported module syntax in demo/main\.js"):
        link_sources({"demo/main.js": statement, "demo/other.js": "export const a = 1;"})
