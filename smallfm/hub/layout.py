"""The files of a model directory, and strict readers for them: no pickle, code or defaults."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError
from torch import Tensor

from smallfm.core.errors import SmallFMError, format_validation_error, format_value
from smallfm.hub.stages import STAGES

FORMAT = "smallfm"
VERSION = 1
MAX_JSON_BYTES = 4_000_000

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
HISTORY = "history.json"
CARD = "README.md"
PREVIEW = "preview.gif"
DATA = "data.safetensors"
REWARD = "reward.safetensors"
DECODER = "decoder"

NETWORKS = (DECODER, *STAGES)
FILES = (
    *(CONFIG, CARD, PREVIEW, DATA, REWARD),
    *(f"{stage}/{name}" for stage in NETWORKS for name in (CONFIG, WEIGHTS, HISTORY)),
)


def read_json(path: Path) -> dict[str, Any]:
    with _convert_read_errors(path):
        if path.stat().st_size > MAX_JSON_BYTES:
            raise ValueError(f"it is larger than {MAX_JSON_BYTES:,} bytes")
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict):
            raise ValueError("it holds no JSON object")
    return content


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    text = json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False)
    path.write_text(text + "\n", encoding="utf-8")


def read_tensors(path: Path) -> dict[str, Tensor]:
    with _convert_read_errors(path):
        content = path.read_bytes()
    if content.startswith(b"version https://git-lfs"):
        raise SmallFMError(
            f"{path} is a Git LFS pointer, not the tensors. Run `git lfs pull` there."
        )
    with _convert_read_errors(path):
        tensors = safetensors.torch.load(content)
    _check_finite(tensors, str(path))
    return tensors


def write_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    _check_finite(tensors, f"The new {path.parent.name}/{path.name}")
    cpu_tensors = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    path.write_bytes(safetensors.torch.save(cpu_tensors))


def check_format(path: Path, model_name: str) -> dict[str, Any]:
    """Check the format and version of the config at `path`, and return its other keys."""
    content = read_json(path)
    if content.pop("format", None) != FORMAT:
        raise SmallFMError(
            f"{model_name} is not a smallfm model: its {CONFIG} describes something else."
        )
    version = content.pop("format_version", None)
    if version != VERSION:
        is_newer = isinstance(version, int) and version > VERSION
        advice = " It is newer: upgrade smallfm." if is_newer else ""
        raise SmallFMError(
            f"{model_name} has format version {format_value(version)}, and this smallfm reads"
            f" version {VERSION}.{advice}"
        )
    return content


def check_is_model(directory: Path, stage: str, model_name: str) -> None:
    """Raise unless `directory`, or its subdirectory `stage`, has a readable smallfm config."""
    for path in (directory / CONFIG, directory / stage / CONFIG):
        if path.exists():
            check_format(path, model_name)
            return
    raise SmallFMError(f"{model_name} is not a smallfm model: {Path(stage, CONFIG)} is missing.")


def read_config[Config](path: Path, config_type: type[Config]) -> Config:
    """Parse a dataclass from JSON that has exactly its fields, under their pydantic aliases.

    The optional class variable `added_later` maps the keys that older directories lack to their
    implied values. Any other missing key is an error, since a default could change the model.
    """
    content = getattr(config_type, "added_later", {}) | check_format(path, str(path.parent))
    try:
        config = _get_type_adapter(config_type).validate_json(json.dumps(content), strict=True)
    except ValidationError as error:
        raise SmallFMError(
            f"{path} is not a valid config: {format_validation_error(error)}"
        ) from error
    expected_keys = _collect_key_paths(_dump_config(config))
    if mismatches := expected_keys ^ _collect_key_paths(content):
        key_path = min(mismatches)
        problem = "missing" if key_path in expected_keys else "unknown"
        raise SmallFMError(
            f"{path} is not a valid config: {format_value(key_path[-1])} is {problem}."
        )
    return config


def write_config(path: Path, config: Any) -> None:
    """Write a dataclass as JSON. Omit implied `added_later` values, so older readers accept it."""
    implied_items = getattr(config, "added_later", {}).items()
    fields = dict(item for item in _dump_config(config).items() if item not in implied_items)
    write_json(path, {"format": FORMAT, "format_version": VERSION, **fields})


def has_smallfm_config(directory: Path, config_name: str = CONFIG) -> bool:
    """Whether `directory` holds a smallfm model, network or policy, judging by its config."""
    try:
        return read_json(directory / config_name).get("format") == FORMAT
    except SmallFMError:
        return False


def has_network(directory: Path) -> bool:
    """Whether a stage's subdirectory holds a network's config or weights."""
    return (directory / CONFIG).exists() or (directory / WEIGHTS).exists()


_get_type_adapter: Any = cache(TypeAdapter)


def _dump_config(config: Any) -> dict[str, Any]:
    return _get_type_adapter(type(config)).dump_python(config, by_alias=True, warnings=False)


def _collect_key_paths(content: Any) -> set[tuple[str, ...]]:
    """Return the path of every key in nested dictionaries."""
    items = content.items() if isinstance(content, dict) else ()
    return {(key, *suffix) for key, value in items for suffix in {(), *_collect_key_paths(value)}}


def _check_finite(tensors: Mapping[str, Tensor], description: str) -> None:
    for name, value in tensors.items():
        if not value.isfinite().all():
            raise SmallFMError(f"{description} has non-finite values (NaN or infinity) in {name}.")


@contextmanager
def _convert_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise SmallFMError(f"{path} is missing.") from error
    except OSError as error:
        raise SmallFMError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError, SafetensorError) as error:
        raise SmallFMError(f"{path} is truncated or damaged: {error}.") from error
