"""Atomic writes that replace only the files that smallfm created.

New files are written to a hidden temporary directory, which one rename commits. They are then
moved to their destinations. If the process is killed meanwhile, the next writer completes the move.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from smallfm.core.errors import SmallFMError
lazy from smallfm.core.progress import console

TEMPORARY_PREFIX = ".smallfm-"

# These names are on disk, where a later process looks for them to recover an interrupted write.
_UNCOMMITTED = "draft"
_COMMITTED = "committed"
_FULL_COPY = "whole"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces the file `path` if the block succeeds."""
    with _convert_os_errors(path):
        if path.is_dir():
            raise SmallFMError(f"Cannot write {path}: it is a directory. Give a file name.")
        if path.exists() and not os.access(path, os.W_OK):
            raise SmallFMError(f"Cannot write {path}: it is read-only. Give another file name.")
        target = path.resolve()
        with (
            _acquire_lock(target.parent, target.name, blocking=True),
            _create_temporary_directory(target.parent, target.name) as temporary_directory,
        ):
            yield temporary_directory / target.name
            (temporary_directory / target.name).replace(target)


@contextmanager
def replace_files_atomically(
    directory: Path,
    list_owned: Callable[[Path], Collection[str]] | None = None,
    planned_names: Iterable[str] = (),
    *,
    backup_names: Sequence[str] = (),
    keep_full_copy: bool = False,
    job: str = "",
) -> Iterator[Path]:
    """Yield a temporary directory, whose files replace `list_owned(directory)` on success.

    A conflict with any other file is an error, raised before the block if the file is among
    `planned_names`. Conflicting files in `backup_names` are renamed instead. Without `list_owned`,
    every conflicting file is overwritten. `keep_full_copy` serves `get_readable_directory`.
    Writers with different `job` names may use one directory concurrently.
    """
    with (
        lock_directory(directory, job),
        _convert_os_errors(directory),
        _create_temporary_directory(directory, job) as transaction,
    ):
        old_hashes = dict.fromkeys(backup_names, "")
        if list_owned:
            old_hashes |= {name: hash_file(directory / name) for name in list_owned(directory)}
        check_replaceable(directory, planned_names, old_hashes)
        (new_directory := transaction / "new").mkdir()
        yield new_directory
        if keep_full_copy:
            shutil.copytree(new_directory, transaction / _FULL_COPY)
        for name in list_files(new_directory):
            if (current_hash := hash_file(directory / name)) == hash_file(new_directory / name):
                (new_directory / name).unlink()
                old_hashes.pop(name, None)
            elif current_hash and not list_owned:
                old_hashes[name] = current_hash
        check_replaceable(directory, [*list_files(new_directory), *old_hashes], old_hashes)
        for name, expected_hash in old_hashes.items():
            _create_parent(transaction / "old" / name).write_text(expected_hash)
        transaction.rename(_get_hidden_path(directory, job, _COMMITTED))
        _apply_committed(directory, job)


@contextmanager
def lock_directory(directory: Path, job: str = "") -> Iterator[None]:
    """Create and lock `directory`, and complete any write that a killed process committed."""
    with ExitStack() as stack:
        with _convert_os_errors(directory):
            missing = [path for path in (directory, *directory.parents) if not path.exists()]
            for path in reversed(missing):
                path.mkdir(exist_ok=True)
                stack.callback(_remove_if_empty, path)
            stack.enter_context(_acquire_lock(directory, job, blocking=False))
            _apply_committed(directory, job)
        yield


def get_readable_directory(directory: Path) -> Path:
    """Return a consistent version of `directory`: its full copy while a commit is being applied."""
    full_copy = _get_hidden_path(directory, "", _COMMITTED) / _FULL_COPY
    return full_copy if full_copy.is_dir() else directory


def check_replaceable(directory: Path, names: Iterable[str], owned_names: Collection[str]) -> None:
    """Raise if one of `names` cannot be written, or exists and is not in `owned_names`."""
    for name in names:
        path = directory / name
        for subdirectory in (directory / parent for parent in Path(name).parents[:-1]):
            is_writable = subdirectory.is_dir() and os.access(subdirectory, os.W_OK)
            if subdirectory.is_symlink() or (subdirectory.exists() and not is_writable):
                raise SmallFMError(
                    f"Cannot write {path}: {subdirectory} is a link or not writable."
                )
        if os.path.lexists(path) and not (name in owned_names and path.is_file()):
            raise SmallFMError(
                f"Cannot overwrite {path}: smallfm did not create it, or it was modified. Move it,"
                " or choose another output directory."
            )


def hash_file(path: Path) -> str:
    """Return a hash of the file's bytes, or "" if `path` is not a file."""
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16] if path.is_file() else ""


def list_files(directory: Path) -> list[str]:
    """Return the sorted relative paths of all files under `directory`."""
    paths = filter(Path.is_file, directory.rglob("*"))
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def has_visible_entries(directory: Path) -> bool:
    """Whether `directory` has an entry that is not hidden, as .git and temporary files are."""
    return any(directory.glob("[!.]*"))


def copy_files(source: Path, target: Path, names: Iterable[str]) -> None:
    """Copy the files `names` between two directories, skipping those that `source` lacks."""
    for name in names:
        if (source / name).is_file():
            shutil.copyfile(source / name, _create_parent(target / name))


def _apply_committed(directory: Path, job: str) -> None:
    """Remove the old files and move the new ones in. Every step is idempotent."""
    committed = _get_hidden_path(directory, job, _COMMITTED)
    if not committed.exists():
        return
    for name in list_files(committed / "old"):
        if hash_file(directory / name) == (committed / "old" / name).read_text():
            (directory / name).unlink(missing_ok=True)
        _move_to_backup(directory / name)
        if Path(name).parent.name:
            _remove_if_empty((directory / name).parent)
        (committed / "old" / name).unlink()
    for name in list_files(committed / "new"):
        _move_to_backup(directory / name)
        (committed / "new" / name).rename(_create_parent(directory / name))
    # Rename before deleting, so that a reader never sees a partly deleted full copy.
    shutil.rmtree(committed.rename(_get_hidden_path(directory, job, _UNCOMMITTED)))


def _move_to_backup(path: Path) -> None:
    if path.exists():
        backup = path
        while backup.exists():
            backup = backup.with_stem(f"{backup.stem}.{hash_file(path)[:8]}")
        path.rename(backup)
        console.print(f"Your own {path.name} is kept as {backup.name}.")


@contextmanager
def _acquire_lock(directory: Path, job: str, blocking: bool) -> Iterator[None]:
    """Hold a reentrant file lock, which the operating system releases if the process dies."""
    path = _get_hidden_path(directory.resolve(strict=True), job, "lock")
    lock = FileLock(path, is_singleton=True)
    try:
        lock.acquire(blocking=blocking)
    except Timeout:
        raise SmallFMError(
            f"Another smallfm run is writing to {directory}. Wait for it, or choose another"
            " output directory."
        ) from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:
            with suppress(OSError):
                path.unlink()
        lock.release()


@contextmanager
def _create_temporary_directory(directory: Path, job: str) -> Iterator[Path]:
    """Yield an empty directory. Its name is fixed, so the next writer cleans up after a kill."""
    path = _get_hidden_path(directory, job, _UNCOMMITTED)
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _get_hidden_path(directory: Path, job: str, role: str) -> Path:
    suffix = f"-{hashlib.sha256(os.fsencode(job)).hexdigest()[:16]}" if job else ""
    return directory / f"{TEMPORARY_PREFIX}{role}{suffix}"


def _create_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def _convert_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SmallFMError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Give a path in a directory that exists, is writable and has free space."
        ) from error
