"""A Hub repo that smallfm may write to, checked before anything is made or sent."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import (
    CommitOperation,
    CommitOperationAdd,
    CommitOperationDelete,
    HfApi,
    errors,
)
from huggingface_hub.utils import disable_progress_bars, validate_repo_id

from smallfm import hub
from smallfm.errors import SmallFMError
from smallfm.hub.download import LOGGED_OUT, reason, status

# The files, and the text in each, by which a repo is known as ours.
MARKS = {
    "model": {hub.CONFIG: rb'"format":\s*"smallfm"'},
    "space": {"app.py": rb"from smallfm import cli\b", "index.html": rb'content="smallfm player"'},
}
BLANK = {".gitattributes", ".gitignore", "LICENSE", hub.CARD}


@dataclass(frozen=True)
class Repo:
    """A repo that is still to be made has None for `files`, and for `private` unless asked."""

    name: str
    kind: str
    private: bool | None
    tag: str | None = None
    files: Sequence[str] | None = None

    @classmethod
    def find(cls, name: str, kind: str, private: bool | None, tag: str | None = None) -> Repo:
        """Check the login, and that the repo is new, blank or ours, and as private as asked."""
        api = HfApi()
        with explained(f"publish {name}"):
            validate_repo_id(name)
            account = api.whoami()
            if account.get("auth", {}).get("accessToken", {}).get("role") == "read":
                raise SmallFMError("Your Hub token can only read. Log in with one that can write.")
            name = name if "/" in name else f"{account['name']}/{name}"
            if not api.repo_exists(name, repo_type=kind):
                return cls(name, kind, private, tag)
            is_private = bool(api.repo_info(name, repo_type=kind).private)
            files = api.list_repo_files(name, repo_type=kind)
            if set(files) - BLANK and not _is_ours(name, kind, files):
                raise SmallFMError(
                    f"{name} holds something that is not a smallfm {kind}. Choose another repo."
                )
            if private not in (None, is_private):
                found, asked = ("public", "private") if private else ("private", "public")
                raise SmallFMError(
                    f"{name} exists and is {found}. Choose another repo, or drop --{asked}."
                )
            if tag and tag in [ref.name for ref in api.list_repo_refs(name, repo_type=kind).tags]:
                raise SmallFMError(f"{name} already has the tag {tag!r}. Choose another.")
        return cls(name, kind, is_private, tag, files)

    def commit(self, files: Mapping[str, Path], owned: Sequence[str], **creation: Any) -> str:
        """Add `files`, and remove others that the `owned` patterns match. Returns the URL."""
        api, gone = HfApi(), sorted(set(self.files or ()) - files.keys())
        changes: list[CommitOperation] = [
            *(CommitOperationAdd(name, str(path)) for name, path in files.items()),
            *(CommitOperationDelete(n) for n in gone if any(fnmatch(n, own) for own in owned)),
        ]
        with explained(f"publish {self.name}"):
            if self.files is None:
                api.create_repo(self.name, repo_type=self.kind, private=self.private, **creation)
            message = f"Publish the smallfm {self.kind}"
            done = api.create_commit(
                self.name, changes, commit_message=message, repo_type=self.kind
            )
        if self.tag:
            with explained(f"add the tag {self.tag!r}, though commit {done.oid[:7]} is published"):
                api.create_tag(self.name, tag=self.tag, revision=done.oid, repo_type=self.kind)
        return f"{api.endpoint}/{'spaces/' * (self.kind == 'space')}{self.name}"


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn the Hub client's failures into one line."""
    try:
        yield
    except SmallFMError:
        raise
    except Exception as error:
        cause = reason(error)
        if isinstance(error, errors.LocalTokenNotFoundError):
            cause = LOGGED_OUT
        elif status(error) == 402:
            cause = (
                "the Hub asks for payment (402). A Gradio Space on CPU hardware needs a paid plan;"
                " a Space made with --static is free."
            )
        raise SmallFMError(f"Cannot {action}: {cause}") from error


def _is_ours(name: str, kind: str, files: Sequence[str]) -> bool:
    marked = {file: mark for file, mark in MARKS[kind].items() if file in files}
    # In the user's cache, one file of a newer commit would disable the model cached there.
    with TemporaryDirectory() as cache, disable_progress_bars():
        fetch = partial(HfApi().hf_hub_download, name, repo_type=kind, cache_dir=cache)
        found = [re.search(mark, Path(str(fetch(f))).read_bytes()) for f, mark in marked.items()]
    return bool(found) and all(found)
