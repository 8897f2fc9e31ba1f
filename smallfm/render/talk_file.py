"""Parses and validates a talk: a TOML file of [defaults] and [[picture]] tables."""

import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from smallfm.core.errors import SmallFMError, format_value, get_first_line
from smallfm.core.validation import validate_int
from smallfm.render import encode
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import Simulator
from smallfm.scenes.validation import find_unused_fields

MAX_FILE_BYTES = 2**20
MAX_FIGURES = 500
SCENE_KEYS = [field.name for field in fields(Scene)]


@dataclass(frozen=True)
class TalkFigure:
    """One [[picture]] table. `location` identifies it in errors, and `name` is its `file` key."""

    location: str
    name: str
    path: Path
    scene: Scene


def read_talk(file: Path, simulator: Simulator) -> list[TalkFigure]:
    """Each default applies to the figures that it affects, and must affect at least one."""
    content = _read_toml(file)
    with prefix_errors(file.name):
        _validate_keys(content, ["defaults", "picture"])
        defaults, tables = content.get("defaults", {}), content.get("picture")
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise SmallFMError("Start the table of each figure with the line [[picture]].")
        validate_int("The number of [[picture]] tables", len(tables), 1, MAX_FIGURES)
    with prefix_errors(f"{file.name}, [defaults]"):
        _validate_keys(defaults, SCENE_KEYS)
    figures: list[TalkFigure] = []
    used_keys: set[str] = set()
    for number, table in enumerate(tables, 1):
        name, location = table.get("file"), f"{file.name}, picture {number}"
        if name is not None:
            location += f" ({format_value(name)})"
        with prefix_errors(location, inherited_keys=defaults.keys() - table.keys()):
            _validate_keys(table, ["file", *SCENE_KEYS])
            path = _resolve_output_path(file, name, figures)
            overrides = {key: value for key, value in table.items() if key != "file"}
            unused = find_unused_fields(Scene(**defaults | overrides), encode.get_output_kind(path))
            options = {key: defaults[key] for key in defaults.keys() - unused.keys()} | overrides
            encode.validate_output(simulator, scene := Scene(**options), path)
        used_keys |= options.keys()
        figures.append(TalkFigure(location, name, path, scene))
    for key, value in defaults.items():
        if key not in used_keys:
            raise SmallFMError(
                f"{file.name}, [defaults], key {key}: {key}={format_value(value)} has no effect on"
                " any picture."
            )
    return figures


@contextmanager
def prefix_errors(location: str, inherited_keys: Collection[str] = ()) -> Iterator[None]:
    """Prefix any `SmallFMError` raised in the block with `location` and the error's key."""
    try:
        yield
    except SmallFMError as error:
        if error.key:
            location += f", key {error.key}"
        if error.key in inherited_keys:
            location += " (from [defaults])"
        raise SmallFMError(f"{location}: {error}") from error


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"a talk file has at most {MAX_FILE_BYTES:,} bytes")
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        reason = get_first_line(error)
        raise SmallFMError(f"Cannot read {file} as TOML in UTF-8: {reason}") from error


def _validate_keys(table: Any, valid_keys: list[str]) -> None:
    if not isinstance(table, dict):
        raise SmallFMError(f"Expected a TOML table, not {format_value(table)}.")
    for key in table:
        if key not in valid_keys:
            matches = get_close_matches(key.lower(), valid_keys, 1)
            hint = f"Did you mean {matches[0]}?" if matches else f"Keys: {', '.join(valid_keys)}."
            raise SmallFMError(f"Unknown key. {hint}", key=format_value(key))


def _resolve_output_path(file: Path, name: Any, earlier_figures: list[TalkFigure]) -> Path:
    if not isinstance(name, str) or not name.isprintable():
        raise SmallFMError(
            f'file must be a file name, such as "flow.gif", not {format_value(name)}.', key="file"
        )
    path = file.parent / Path(name).expanduser()
    for figure in earlier_figures:
        # Many file systems are case-insensitive.
        if str(figure.path.resolve()).casefold() == str(path.resolve()).casefold():
            raise SmallFMError(f"{name} is also the file of {figure.location}.", key="file")
    if path.is_dir():
        raise SmallFMError(f"{path} is a directory.", key="file")
    return path
