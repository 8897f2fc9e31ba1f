"""Checksums in generated HTML and Markdown, which show whether a user has edited a file since."""

import hashlib
import re
from pathlib import Path

from smallfm.core.files import hash_file, list_files

_MANIFEST_HEADER = "<!-- Files as written:"
_MANIFEST_ENTRY = re.compile(r"^(\w{16}) ((?:[\w-]+/)*\w[\w.-]*)$", re.MULTILINE)


def append_checksum(text: str) -> str:
    return f"{text}\n<!-- {hashlib.sha256(text.encode()).hexdigest()[:8]} -->\n"


def has_valid_checksum(content: bytes) -> bool:
    text = content.decode(errors="replace").replace("\r\n", "\n")
    return text == append_checksum(text.rpartition("\n<!-- ")[0])


def write_index(path: Path, text: str) -> None:
    """Write `text`, a manifest with the hash of every file in its directory, and a checksum."""
    directory = path.parent
    manifest = "".join(f"{hash_file(directory / name)} {name}\n" for name in list_files(directory))
    path.write_text(append_checksum(f"{text}\n{_MANIFEST_HEADER}\n{manifest}-->"), encoding="utf-8")


def list_indexed_files(path: Path) -> list[str]:
    """List the index `path` and the unmodified files in its manifest, or none if it was edited."""
    if not path.is_file() or not has_valid_checksum(path.read_bytes()):
        return []
    manifest = path.read_text(encoding="utf-8").rpartition(_MANIFEST_HEADER)[2]
    entries = _MANIFEST_ENTRY.findall(manifest)
    return [path.name, *(name for hash_, name in entries if hash_file(path.parent / name) == hash_)]
