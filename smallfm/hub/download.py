"""Download of one commit of a Hub repo into the cache, and descriptions of Hub errors."""

import os
import re
import warnings
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

lazy from huggingface_hub import errors, is_offline_mode, model_info, snapshot_download
lazy from huggingface_hub.utils import disable_progress_bars

from smallfm.core.errors import SmallFMError, get_first_line
from smallfm.core.files import write_atomically
from smallfm.hub.layout import CONFIG, FILES, check_is_model
from smallfm.hub.timeouts import apply_request_timeouts

COMMIT_HASH = re.compile(r"[0-9a-f]{40}")
LOGGED_OUT_MESSAGE = "you are not logged in. Run `hf auth login`, or set HF_TOKEN."


def download_snapshot(repo: str, stage: str, revision: str | None, options: dict) -> Path:
    """Return the directory of `revision`'s current commit, or the cached one if the Hub fails."""
    failure: Exception | None = None
    try:
        if not (options.get("local_files_only") or is_offline_mode()):
            with apply_request_timeouts():
                return _refresh_snapshot(repo, stage, revision or "main", options)
    except SmallFMError:
        raise
    except errors.RevisionNotFoundError as error:
        raise SmallFMError(f"The Hub repo {repo} has no revision {revision!r}.") from error
    except Exception as error:
        failure = error
    try:
        directory = _fetch_files(repo, stage, revision, options | {"local_files_only": True})
    except (OSError, errors.HFValidationError) as error:
        explanation = _describe_unavailable_repo(failure)
        raise SmallFMError(f"There is no directory {repo}, and {explanation}") from failure or error
    if failure:
        warnings.warn(
            f"Using the cached {repo} ({directory.name[:7]})."
            f" Cannot refresh: {describe_hub_error(failure)}",
            stacklevel=2,
        )
    return directory


def describe_hub_error(error: BaseException) -> str:
    """Describe a failed Hub call on one line, including the cause that often follows line one."""
    response = getattr(error, "response", None)
    if response is None:
        text = " ".join(str(error).split()) or type(error).__name__
        cause = describe_hub_error(error.__cause__) if error.__cause__ else ""
        return text if cause in text else f"{text} ({cause})"
    if response.status_code != HTTPStatus.UNAUTHORIZED:
        return " ".join((getattr(error, "server_message", None) or get_first_line(error)).split())
    token = response.request.headers.get("Authorization", "").removeprefix("Bearer ")
    if not token:
        return LOGGED_OUT_MESSAGE
    if token == os.environ.get("HF_TOKEN", "").strip():
        return "the Hub refuses HF_TOKEN, which overrides `hf auth login`. Unset it or renew it."
    return "the Hub refuses your token. Give another, or run `hf auth login` again."


def get_http_status(error: BaseException | None) -> int | None:
    """Return the status code of the response attached to `error`, if any."""
    return getattr(getattr(error, "response", None), "status_code", None)


def _refresh_snapshot(repo: str, stage: str, revision: str, options: dict) -> Path:
    """Download by commit hash, then update the cached ref.

    Given a branch, the client updates the ref first, so a failed download would break the cache.
    """
    if COMMIT_HASH.fullmatch(revision):
        return _fetch_files(repo, stage, revision, options)
    commit = model_info(repo, revision=revision, token=options.get("token")).sha
    directory = _fetch_files(repo, stage, commit, options)
    ref_path = directory.parents[1] / "refs" / revision
    with suppress(OSError, SmallFMError):  # the cache may be read-only
        ref_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(ref_path) as temporary_path:
            temporary_path.write_text(directory.name, encoding="ascii")
    return directory


def _fetch_files(repo: str, stage: str, revision: str | None, options: dict) -> Path:
    """Fetch the configs first, to reject another library's model before downloading weights."""
    config_names = [name for name in FILES if name.endswith(CONFIG)]
    with disable_progress_bars():
        directory = Path(
            snapshot_download(repo, revision=revision, allow_patterns=config_names, **options)
        )
        check_is_model(directory, stage, repo)
        snapshot_download(repo, revision=directory.name, allow_patterns=list(FILES), **options)
    return directory


def _describe_unavailable_repo(failure: Exception | None) -> str:
    if isinstance(failure, errors.GatedRepoError):
        return "that Hub repo is gated. Ask for access, and log in."
    cause = describe_hub_error(failure) if failure else "downloads are off."
    # Without authentication, the Hub responds identically for a private repo and a missing one.
    if get_http_status(failure) == HTTPStatus.UNAUTHORIZED:
        return f"no such Hub repo. If the repo is private, give a valid token: {cause}"
    if isinstance(failure, errors.RepositoryNotFoundError):
        return "no such Hub repo. Check the spelling, and that your token may read it."
    return f"that Hub repo is not in the cache and cannot be downloaded: {cause}"
