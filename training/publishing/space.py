"""Hub Spaces: the Gradio page with the Docker SDK, or the player as one static file."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from huggingface_hub import HfApi, SpaceCard, SpaceCardData

from smallfm import hub
from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.files import copy_files, list_files, replace_files_atomically
from smallfm.core.progress import console
from smallfm.hub.checksum import list_indexed_files, write_index
from smallfm.hub.download import download_snapshot
from smallfm.hub.source import REPO_ID
from smallfm.pipeline import Pipeline
from smallfm.player.static import render_static_page

from .card import TEMPLATE_DIRECTORY
from .privacy import (
    apply_default_visibility,
    check_rows_not_exposed,
    copy_for_publishing,
    has_built_in_data,
)
from .repo import Repo, translate_hub_errors

CHECKOUT_DIRECTORY = Path(__file__).parents[2]
INDEX = "index.html"
DOCKERFILE = "Dockerfile"
APP_PORT = 7860
# The files of both kinds of Space, so that changing the kind deletes those of the other.
OWNED_PATTERNS = ("smallfm/*", "app.py", "requirements.txt", DOCKERFILE, INDEX)
SOURCE_SUFFIXES = (".py", ".css", ".js", ".html")


def write_space(directory: Path, model: str) -> None:
    """Write the Docker Space's files. Its page downloads the repo `model` from the Hub."""
    if not REPO_ID.fullmatch(model):
        raise SmallFMError(f"--model must be a Hub repo (user/name), not {format_value(model)}.")
    if not (CHECKOUT_DIRECTORY / "app.py").is_file():
        raise SmallFMError(
            "A Space is made from a checkout of smallfm. Run `python -m training space` there."
        )
    source_names = [
        path.relative_to(CHECKOUT_DIRECTORY).as_posix()
        for path in sorted((CHECKOUT_DIRECTORY / "smallfm").rglob("*"))
        if path.suffix in SOURCE_SUFFIXES
        or (hub.FASHION.name in path.parts[-3:-1] and path.is_file())
    ]
    app_source = (CHECKOUT_DIRECTORY / "app.py").read_text(encoding="utf-8")
    app_source = app_source.replace("MODEL = None", f'MODEL = "{model}"')
    with _replace_space_files(directory) as staging:
        copy_files(CHECKOUT_DIRECTORY, staging, ["requirements.txt", *source_names])
        (staging / "app.py").write_text(app_source, encoding="utf-8")
        # The Gradio SDK installs its own pins, which exclude our Python, torch and pydantic.
        copy_files(TEMPLATE_DIRECTORY, staging, [DOCKERFILE])
        card = _render_space_card(sdk="docker", app_port=APP_PORT, models=[model])
        write_index(staging / hub.CARD, card)


def push_space(repo: str, model: str, private: bool | None = None) -> str:
    """Create or update the Docker Space, and return its URL."""
    with TemporaryDirectory() as staging:
        write_space(Path(staging), model)
        space = _find_space(repo, private)
        _check_model_access(space, model)
        return _commit_space(space, Path(staging), space_sdk="docker", space_hardware="cpu-basic")


def write_static(directory: Path, source: hub.Source, public: bool, with_data: bool | None) -> None:
    """Write the static Space's files, from as much of the model as `push` would publish."""
    model_directory = hub.locate(source).directory
    with TemporaryDirectory() as copy:
        model = copy_for_publishing(model_directory, Path(copy), public, with_data, with_card=False)
    models = [model]
    if model_directory == hub.BUNDLED:
        models.append(Pipeline.from_pretrained(hub.FASHION).model)
    with _replace_space_files(directory, [INDEX]) as staging:
        (staging / INDEX).write_text(render_static_page(*models), encoding="utf-8")
        write_index(staging / hub.CARD, _render_space_card(sdk="static", app_file=INDEX))
    row_count = len(model.data.points)
    rows = f"{row_count:,} of the points" if row_count else "no rows"
    console.print(f"The page shows {rows}.")


def push_static(repo: str, source: hub.Source, private: bool | None, with_data: bool | None) -> str:
    """Create or update the static Space, and return its URL."""
    space = _find_space(repo, private)
    # Resolved once, so that the visibility and the page come from the same commit.
    model_directory = hub.locate(source).directory
    space = apply_default_visibility(space, Pipeline.from_pretrained(model_directory).model)
    with TemporaryDirectory() as staging:
        write_static(Path(staging), model_directory, not space.is_private, with_data)
        return _commit_space(space, Path(staging), space_sdk="static")


def _replace_space_files(
    directory: Path, planned_names: Sequence[str] = ()
) -> AbstractContextManager[Path]:
    """Stage files that replace those which the card in `directory` lists."""
    return replace_files_atomically(
        directory, lambda _: list_indexed_files(directory / hub.CARD), planned_names
    )


def _find_space(repo: str, private: bool | None) -> Repo:
    space = Repo.find(repo, "space", private)
    if space.files is not None:
        with translate_hub_errors(f"publish {space.name}"):
            runtime = HfApi().get_space_runtime(space.name)
        if (runtime.requested_hardware or runtime.hardware or "").startswith("zero"):
            raise SmallFMError(
                f"{space.name} is on ZeroGPU, where only code that uses the GPU can start. Choose"
                " CPU hardware in its settings, or make a new Space with --static, which is free."
            )
    return space


def _commit_space(space: Repo, directory: Path, **creation_options: str) -> str:
    console.print(space.describe_visibility())
    files = {name: directory / name for name in list_files(directory)}
    return space.commit(files, OWNED_PATTERNS, **creation_options)


def _check_model_access(space: Repo, model_repo: str) -> None:
    """Check that `space` can load `model_repo`, and would not show its restricted rows to all."""
    try:
        model = Pipeline.from_pretrained(download_snapshot(model_repo, "", None, {})).model
        model.get_flow("base")
    except SmallFMError as error:
        raise SmallFMError(f"A Space cannot load the weights of {model_repo}. {error}") from error
    with translate_hub_errors(f"publish {space.name}"):
        api = HfApi()
        info = api.model_info(model_repo)
        if not (info.private or info.gated):
            return
        has_token = space.files is not None and "HF_TOKEN" in api.get_space_secrets(space.name)
    restriction = f"{model_repo} is {'private' if info.private else 'gated'}"
    if space.is_private:
        if not has_token:
            console.print(
                f"{restriction}, so the Space needs a token:"
                " add the secret HF_TOKEN in its settings."
            )
        return
    is_user_data = not has_built_in_data(model)
    if not has_token or (is_user_data and len(model.data.points)):
        raise SmallFMError(
            f"{restriction}, and {space.describe_visibility()} The Space would show the model and"
            " its rows to anyone. Use a private Space (--private), or give a model that was pushed"
            " with --public."
        )
    if is_user_data:
        check_rows_not_exposed(model, model_repo, public=True)
    console.print(f"{restriction}, but anyone can sample it through the Space.")


def _render_space_card(**metadata: Any) -> str:
    summary = "Flow matching and its alignment, made visible"
    data = SpaceCardData(title="smallfm", license="mit", short_description=summary, **metadata)
    template = (TEMPLATE_DIRECTORY / "space.md").read_text(encoding="utf-8")
    return str(SpaceCard.from_template(data, template_str=template, models=metadata.get("models")))
