"""The import graph: its layers, its cycles, and what each entry point loads."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from tests.support.helpers import ROOT, run_python

# Each package imports only from the lines below its own.
LAYERS = [
    {"__main__"},
    {"cli"},
    {"demo", "training"},
    {"pipeline"},
    {"evaluation"},
    {"render"},
    {"player"},
    {"scenes"},
    {"model"},
    {"control"},
    {"rewards"},
    {"flow"},
    {"networks", "soft"},
    {"data"},
    {"hub"},
    {"core"},
]
MODULES = {
    ".".join([prefix, *path.relative_to(root).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for prefix, root in (("smallfm", ROOT / "smallfm"), ("smallfm.training", ROOT / "training"))
    for path in root.rglob("*.py")
}


def iterate_imported_names(module, path):
    """Dotted names from absolute, relative and lazy imports, and from strings."""
    package = module.split(".") if path.name == "__init__.py" else module.split(".")[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            prefix = ".".join([*base, *filter(None, [node.module])])
            yield from (f"{prefix}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and re.fullmatch(r"smallfm\.[\w.:]+", str(node.value)):
            yield node.value.replace(":", ".")


def find_module(name):
    """The longest prefix of a dotted name that is one of smallfm's modules, or None."""
    while name and name not in MODULES:
        name = name.rpartition(".")[0]
    return name or None


@pytest.fixture(scope="module")
def graph():
    """The top-level __init__.py, which exports the public names, is exempt."""
    return {
        module: set(map(find_module, iterate_imported_names(module, path))) - {None, "smallfm"}
        for module, path in MODULES.items()
        if module != "smallfm"
    }


def test_the_graph_counts_lazy_and_relative_imports(graph):
    assert "smallfm.player.notebook" in graph["smallfm.pipeline"]
    assert "smallfm.training.run" in graph["smallfm.training"]


def test_the_import_graph_has_no_cycle(graph):
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_packages_import_only_from_lower_layers(graph):
    depth = {name: index for index, names in enumerate(LAYERS) for name in names}
    edges = {(a.split(".")[1], b.split(".")[1]) for a, targets in graph.items() for b in targets}
    assert not [(a, b) for a, b in edges if a != b and depth[b] <= depth[a]]


def test_no_module_imports_a_public_name_from_the_top_level_package():
    import smallfm

    public_names = {f"smallfm.{name}" for name in smallfm.__all__}
    for module, path in MODULES.items():
        assert module == "smallfm" or public_names.isdisjoint(iterate_imported_names(module, path))


def test_no_test_imports_a_benchmark():
    for path in (ROOT / "tests").rglob("*.py"):
        names = iterate_imported_names("tests.module", path)
        assert not [name for name in names if name.startswith("benchmarks")], path


def test_the_architecture_diagram_lists_the_layers_in_order():
    diagram = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8").split("```")[1]
    lines = (re.findall(r"(\w+)(?:/|\.py)", line[:24]) for line in diagram.strip().splitlines())
    assert list(map(set, lines)) == LAYERS[1:]
    assert {name.split(".")[1] for name in MODULES if "." in name} == set().union(*LAYERS)


@pytest.mark.parametrize(
    ("code", "excluded"),
    [
        ("import smallfm.cli, smallfm.training.cli", ["torch", "numpy", "rich"]),
        ("from smallfm.soft import solve", ["torch"]),
        (
            "import smallfm; smallfm.Pipeline.from_pretrained().sample(2, lam=1)",
            [
                *("gradio", "matplotlib", "pandas", "huggingface_hub", "torch._dynamo", "sympy"),
                "smallfm.training",
            ],
        ),
    ],
)
def test_an_entry_point_loads_no_module_that_it_does_not_need(code, excluded):
    script = f"{code}; import sys; print(*sys.modules.keys() & {excluded})"
    assert run_python("-c", script).stdout == "\n"
