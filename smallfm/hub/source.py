"""Resolution of a model source: a bundled model, a local directory or a Hub repo."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from smallfm.core.errors import SmallFMError
from smallfm.core.files import TEMPORARY_PREFIX, get_readable_directory, has_visible_entries
from smallfm.hub.download import download_snapshot
from smallfm.hub.layout import CARD, FILES, check_is_model

Source = str | os.PathLike[str] | None
"""A Hub repo, a directory or "fashion". None means $SMALLFM_MODEL, or else the bundled spiral."""

BUNDLED = Path(__file__).parents[1] / "pretrained"
FASHION = BUNDLED.with_name("fashion")
REPO_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Snapshot:
    """A model directory on disk, its display name, and the options that locate it again."""

    directory: Path
    name: str
    source: dict[str, str]


def locate(
    source: Source,
    stage: str = "",
    *,
    revision: str | None = None,
    token: str | bool | None = None,
    cache_dir: str | Path | None = None,
    local_files_only: bool = False,
) -> Snapshot:
    """Find a model, or its network `stage`. An invalid `source` raises, with no fallback."""
    if source is None:
        source = os.environ.get("SMALLFM_MODEL") or BUNDLED
    if source == "":
        raise SmallFMError("The model source is empty. Give a directory or a Hub repo (user/name).")
    directory = Path(source).expanduser()
    if source == FASHION.name and not _is_model_candidate(directory):
        directory = FASHION
    if not directory.exists() and isinstance(source, str) and REPO_ID.fullmatch(source):
        options = {"token": token, "cache_dir": cache_dir, "local_files_only": local_files_only}
        directory = download_snapshot(source, stage, revision, options)
        name = f"{source} at {revision or 'main'} ({directory.name[:7]})"
        return Snapshot(directory, name, {"model": source, "revision": directory.name})
    if not directory.is_dir():
        problem = "is a file" if directory.exists() else "does not exist"
        raise SmallFMError(
            f"{directory} {problem}. Give a model directory or a Hub repo (user/name)."
        )
    if revision is not None:
        raise SmallFMError(
            f"Cannot use revision={revision!r}: {directory} is a directory, and only a Hub repo"
            " has revisions."
        )
    readable_directory = get_readable_directory(directory)
    check_is_model(readable_directory, stage, str(directory))
    if directory == BUNDLED:
        return Snapshot(readable_directory, "the bundled model", {})
    # A public page displays these values, so they must not reveal an absolute path.
    name = directory.resolve().name
    public_source = name if directory.is_absolute() else str(directory)
    return Snapshot(readable_directory, name, {"model": public_source})


def _is_model_candidate(directory: Path) -> bool:
    """Whether `directory` is empty, or holds a model's file or a temporary file of a save.

    An unrelated directory, such as a dataset of the same name, does not shadow the bundled model.
    """
    return directory.is_dir() and (
        not has_visible_entries(directory)
        or any(directory.glob(f"{TEMPORARY_PREFIX}*"))
        or any(os.path.lexists(directory / name) for name in FILES if name != CARD)
    )
