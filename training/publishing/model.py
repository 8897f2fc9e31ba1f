"""Publishing a model directory to the Hub, in one commit."""

from pathlib import Path
from tempfile import TemporaryDirectory

from smallfm import hub
from smallfm.core.errors import SmallFMError
from smallfm.core.progress import console
from smallfm.pipeline import Pipeline

from .card import set_card_repo
from .privacy import apply_default_visibility, copy_for_publishing
from .repo import Repo


def push(
    folder: str | Path,
    repo: str,
    *,
    private: bool = False,
    public: bool = False,
    tag: str | None = None,
    keep_card: bool = False,
    with_data: bool | None = None,
) -> str:
    """Publish the model's files in the directory `folder`, and no others. Returns the repo's URL.

    For a user's own data, a new repo is private unless `public` is set, and a public repo gets the
    training rows only if `with_data` is set.
    """
    directory = Path(folder).expanduser()
    model = Pipeline.from_pretrained(directory).model
    target = apply_default_visibility(find_model_repo(repo, private, public, tag), model)
    owned_names = [name for name in hub.FILES if not (keep_card and name == hub.CARD)]
    with TemporaryDirectory() as temporary_directory:
        staging = Path(temporary_directory)
        published = copy_for_publishing(
            directory, staging, not target.is_private, with_data, with_card=not keep_card
        )
        set_card_repo(staging, target.name)
        row_count = len(published.data.points)
        rows = f"{row_count:,} of your points, in {hub.DATA} and the preview"
        console.print(
            f"{target.describe_visibility()} This publishes {rows if row_count else 'no rows'}."
        )
        if not row_count and hub.DATA in (target.files or ()):
            console.print(f"Its earlier commits still hold {hub.DATA}.")
        files = {name: staging / name for name in owned_names if (staging / name).exists()}
        return target.commit(files, owned_names)


def find_model_repo(name: str, private: bool, public: bool, tag: str | None) -> Repo:
    """The repo that `push` would write to. Raises the error that `push` would raise for it."""
    is_private = resolve_flag_pair(private, public, "--private or --public")
    return Repo.find(name, "model", is_private, tag)


def resolve_flag_pair(enabled: bool, disabled: bool, option_names: str) -> bool | None:
    """Combine two mutually exclusive flags. Returns None if neither is set."""
    if enabled and disabled:
        raise SmallFMError(f"Give {option_names}, not both.")
    return bool(enabled) if enabled or disabled else None
