"""Datasets from the options of `smallfm-train`. Imports are lazy, so that `--help` is fast."""

import csv
import gzip
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from smallfm.core.errors import SmallFMError
lazy from smallfm.core.progress import console
lazy from smallfm.data import shapes
lazy from smallfm.data.dataset import Dataset
lazy from smallfm.data.images import ImageDataset, read_images
lazy from smallfm.data.table_formats import read_bytes
lazy from smallfm.data.tables import TableParseResult, read_table

IDX_MAGIC = b"\0\0\x08"


def load_dataset(
    data: str | None, word: str | None, table_options: dict[str, Any]
) -> Dataset | None:
    """The dataset that `--data` or `--word` names, if either is given."""
    if data is not None and word is not None:
        raise SmallFMError("Give --data or --word, not both.")
    if data is not None and (data not in shapes.SHAPES or Path(data).is_file()):
        if not Path(data).exists():
            raise SmallFMError(
                f"There is no file {data}. --data takes a table, or a built-in shape:"
                f" {', '.join(shapes.SHAPES)}."
            )
        table = _read_table_file(Path(data), table_options)
        console.print(str(table))
        return table.data
    _reject_table_options(table_options, "Give it with --data.")
    if word is not None:
        return shapes.create_word(word)
    return None if data is None else shapes.SHAPES[data]()


def read_table_or_images(
    path: Path, table_options: dict[str, Any]
) -> TableParseResult | ImageDataset:
    if not _is_image_set(path.expanduser()):
        return _read_table_file(path, table_options)
    _reject_table_options(table_options, f"{path} is an image set.")
    return read_images(path)


def _read_table_file(path: Path, table_options: dict[str, Any]) -> TableParseResult:
    options = {name: value for name, value in table_options.items() if value is not None}
    # --columns is parsed as a CSV record, so that a name with a comma can be quoted.
    columns = next(csv.reader([" ".join(options.pop("columns", "").splitlines())]))
    return read_table(read_bytes(path), path.name, columns=columns, **options)


def _is_image_set(path: Path) -> bool:
    """Whether `path` is a directory, an .npz or an IDX file, by its contents and not its name."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return any(name.endswith(".npy") for name in archive.namelist())
    for open_file in (open, gzip.open):
        with suppress(OSError, EOFError, zlib.error), open_file(path, "rb") as file:
            if file.read(len(IDX_MAGIC)) == IDX_MAGIC:
                return True
    # A damaged .npz is still reported by the image reader.
    return path.is_dir() or path.suffix.lower() == ".npz"


def _reject_table_options(table_options: dict[str, Any], advice: str) -> None:
    for name, value in table_options.items():
        if value is not None:
            raise SmallFMError(f"Options such as --{name} describe a table. {advice}")
