"""Docstrings, and the examples, links and source paths in the docs."""

import ast
import inspect
import pkgutil
import re
import textwrap

import pytest

import smallfm
from smallfm import render, soft
from smallfm.core.seeding import seed_torch
from smallfm.data.dataset import Dataset
from smallfm.evaluation.results import Row, Score, Scoreboard
from smallfm.networks.base import Network
from smallfm.rewards.preferences import FittedReward
from tests.support.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# They train a model, or import TorchCFM.
INTEGRATION_PAGES = ("dimensions.md", "images.md", "own-data.md", "scoreboard.md")


def has_written_docstring(member):
    """By its source, since a dataclass generates a `__doc__` from its signature."""
    source = textwrap.dedent(inspect.getsource(member))
    return bool(ast.get_docstring(ast.parse(source).body[0]))


def test_every_public_name_has_a_docstring():
    public = [
        getattr(module, name) for module in (smallfm, render, soft) for name in module.__all__
    ]
    classes = [*filter(inspect.isclass, public), Dataset, FittedReward, Network, Row, Score]
    members = [
        member.fget if isinstance(member, property) else getattr(member, "func", member)
        for kind in [*classes, Scoreboard]
        for name, member in vars(kind).items()
        if name == "__call__" or not name.startswith("_")
        if inspect.isroutine(member) or isinstance(member, property)
    ]
    assert not [member for member in (*public, *classes) if not has_written_docstring(member)]
    assert not [member for member in members if not member.__doc__]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_exist(page):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page, marks=[pytest.mark.integration] if page.name in INTEGRATION_PAGES else []
        )
        for page in PAGES
        if "```python" in page.read_text(encoding="utf-8")
    ],
    ids=lambda page: page.name,
)
def test_examples_run(page, reduced_training_steps, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        with seed_torch(0):
            exec(example, namespace)


def test_every_source_path_in_the_mathematics_exists():
    text = (ROOT / "docs" / "mathematics.md").read_text(encoding="utf-8")
    paths = re.findall(r"`((?:control|flow|networks|rewards|soft|training)\.[\w.]+)`", text)
    assert len(paths) >= 8
    for path in paths:
        assert pkgutil.resolve_name(f"smallfm.{path}")
