"""File ownership in a model directory, and atomic replacement of the files that smallfm owns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError, safe_open

from smallfm.core import files
from smallfm.hub.checksum import has_valid_checksum
from smallfm.hub.layout import (
    CARD,
    CONFIG,
    DATA,
    FILES,
    HISTORY,
    NETWORKS,
    PREVIEW,
    REWARD,
    WEIGHTS,
    has_smallfm_config,
    read_json,
)

GIF_COMMENT = b"Drawn by smallfm"

# The loader reads any file with one of these names, so a user's file must never have one.
_RESERVED_NAMES = (CONFIG, *(f"{stage}/{name}" for stage in NETWORKS for name in (CONFIG, WEIGHTS)))


@contextmanager
def replace_model_atomically(directory: Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a temporary directory, whose files replace the model or networks in `directory`."""
    with (
        files.lock_directory(directory),
        files.replace_files_atomically(
            directory,
            list_owned_files,
            _RESERVED_NAMES,
            backup_names=_list_backup_names(directory, overwrite),
            keep_full_copy=True,
        ) as temporary_directory,
    ):
        yield temporary_directory


def check_replaceable(directory: Path, names: Iterable[str], overwrite: bool = False) -> None:
    """Raise in advance the error that `replace_model_atomically` would for the files `names`."""
    replaceable_names = [*list_owned_files(directory), *_list_backup_names(directory, overwrite)]
    files.check_replaceable(directory, [*_RESERVED_NAMES, *names], replaceable_names)


def list_owned_files(directory: Path) -> list[str]:
    """List the files that a smallfm config accounts for, and whose content smallfm generated."""
    stages = [stage for stage in NETWORKS if has_smallfm_config(directory / stage)]
    names = [f"{stage}/{name}" for stage in stages for name in (CONFIG, WEIGHTS, HISTORY)]
    if has_smallfm_config(directory):
        config = read_json(directory / CONFIG)
        training = config.get("training")
        has_data = not (isinstance(training, dict) and training.get("data_withheld"))
        has_reward_table = not config.get("reward")
        is_owned = {
            CONFIG: True,
            CARD: has_valid_checksum(_read_bytes_or_empty(directory / CARD)),
            PREVIEW: GIF_COMMENT in _read_bytes_or_empty(directory / PREVIEW),
            DATA: has_data and _read_tensor_names(directory / DATA) == {"points", "labels"},
            REWARD: has_reward_table and _read_tensor_names(directory / REWARD) == {"values"},
        }
        names += [name for name in is_owned if is_owned[name]]
    return [name for name in FILES if name in names and (directory / name).is_file()]


def copy_model(source: Path, target: Path) -> None:
    """Copy a model's files, except its card and preview."""
    files.copy_files(source, target, set(list_owned_files(source)) - {CARD, PREVIEW})


def copy_card_if_current(source: Path, target: Path) -> None:
    """Copy the card and preview, if `target` has the same weights, reward and configs."""
    if _hash_model_files(source) == _hash_model_files(target):
        files.copy_files(source, target, [CARD, PREVIEW])


def _hash_model_files(directory: Path) -> dict[str, str]:
    return {
        name: files.hash_file(directory / name)
        for name in list_owned_files(directory)
        if name.endswith((WEIGHTS, REWARD, CONFIG))
    }


def _list_backup_names(directory: Path, overwrite: bool) -> list[str]:
    """Users are expected to edit a model card, so it is renamed instead of blocking a save."""
    return [CARD] if overwrite or has_smallfm_config(directory) else []


def _read_bytes_or_empty(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _read_tensor_names(path: Path) -> set[str]:
    try:
        with safe_open(path, "pt") as tensors:
            return set(tensors.keys())
    except OSError, SafetensorError:
        return set()
