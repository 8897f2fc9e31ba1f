"""Templates, stylesheets and scripts. Paths are relative to the `smallfm` package."""

import posixpath
import re
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader

IMPORT_PATTERN = re.compile(
    r'^(import|export) \{(\s*\w+(?:,\s*\w+)*,?\s*)\} from "(\.[\w./-]+)";', re.MULTILINE
)
EXPORT_PATTERN = re.compile(
    r"^export ((?:async function|function|class|const) (\w+))", re.MULTILINE
)
MODULE_SYNTAX_PATTERN = re.compile(r"^(?:import|export)\b.*", re.MULTILINE)


def render_template(name: str, /, **values: Any) -> str:
    """Render a Jinja template, with every value HTML-escaped."""
    return _get_environment().get_template(name).render(**values)


def read_assets(*paths: str) -> str:
    """Concatenate text files."""
    return "\n".join(files("smallfm").joinpath(path).read_text(encoding="utf-8") for path in paths)


def link_modules(entry: str) -> str:
    """Link an ES module and its imports into one classic script.

    An inline module cannot resolve a relative import, and the exported HTML must be one file.
    Each module keeps its own scope, and the exports of `entry` become the global `smallfm`.
    Only named imports, named re-exports and exported declarations are supported.
    """
    definitions: dict[str, str] = {}

    def link(path: str, importers: tuple[str, ...]) -> None:
        if path in importers:
            raise ValueError(f"Import cycle: {' -> '.join((*importers, path))}")
        if path in definitions:
            return
        source = read_assets(path)
        exports = [name for _, name in EXPORT_PATTERN.findall(source)]

        def replace_import(match: re.Match[str]) -> str:
            keyword, names, specifier = match.groups()
            dependency = posixpath.normpath(posixpath.join(posixpath.dirname(path), specifier))
            link(dependency, (*importers, path))
            if keyword == "export":
                exports.extend(re.findall(r"\w+", names))
            return f'const {{{names}}} = modules["{dependency}"];'

        body = EXPORT_PATTERN.sub(r"\1", IMPORT_PATTERN.sub(replace_import, source))
        if unsupported := MODULE_SYNTAX_PATTERN.search(body):
            raise ValueError(f"Unsupported module syntax in {path}: {unsupported[0]}")
        definitions[path] = (
            f'modules["{path}"] = (() => {{\n{body}\nreturn {{ {", ".join(exports)} }};\n}})();\n'
        )

    link(entry, ())
    return (
        '"use strict";\nglobalThis.smallfm = ((modules) => {\n'
        f'{"".join(definitions.values())}return modules["{entry}"];\n}})({{}});\n'
    )


@cache
def _get_environment() -> Environment:
    loader = PackageLoader("smallfm", "")
    return Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
