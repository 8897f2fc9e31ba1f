"""The published copy of a model: with its training rows, or with nothing that leaks them."""

import re
from dataclasses import replace
from pathlib import Path

from smallfm import hub
from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.files import copy_files
from smallfm.data import shapes
from smallfm.data.units import is_rounded
from smallfm.hub.checksum import has_valid_checksum
from smallfm.model.model import Model
from smallfm.pipeline import Pipeline
from smallfm.rewards.default import MIN_DISTINCT_ROWS
from smallfm.rewards.exposure import find_exposed_classes, has_bump_on_row, may_expose_class

from .card import edit_card, escape_markdown, render_card, write_preview
from .repo import Repo

ANONYMOUS_NAME = "points"
# A command-line option whose value names a user's file, column or worksheet.
IDENTIFYING_OPTION = re.compile(
    r"""--(data|images|columns|word|x|y|label|reward|sheet)[ =](?:'[^']*'|"[^"]*"|[^\s'"`])+"""
)


def has_built_in_data(model: Model) -> bool:
    """Whether the data is a built-in shape, by fingerprint: a user's file may be moons.csv."""
    fingerprints = [create().compute_fingerprint() for create in shapes.SHAPES.values()]
    return model.training.get("data") in fingerprints


def apply_default_visibility(repo: Repo, model: Model) -> Repo:
    """Make a new repo for a user's own data private, unless a visibility was requested."""
    if repo.visibility is None and not has_built_in_data(model):
        return replace(repo, visibility="private")
    return repo


def copy_for_publishing(
    directory: Path, staging: Path, public: bool, with_data: bool | None, with_card: bool = True
) -> Model:
    """Copy what may be published from `directory` to the empty `staging`, and load it from there.

    With `with_data=None`, a user's own rows are withheld if `public` is set.
    """
    model = Pipeline.from_pretrained(directory).model
    is_user_data, has_rows = not has_built_in_data(model), len(model.data.points) > 0
    if with_data and not has_rows:
        raise SmallFMError(f"{directory} was published without its rows. Drop --with-data.")
    if with_data is None:
        with_data = has_rows and not (is_user_data and public)
    should_anonymize = is_user_data and not with_data
    if should_anonymize:
        check_rows_not_exposed(model, str(directory), public)

    excluded = () if with_data else (hub.DATA, hub.PREVIEW)
    names = [name for name in hub.FILES if name not in excluded]
    copy_files(hub.locate(directory).directory, staging, names)
    if not with_card:
        (staging / hub.CARD).unlink(missing_ok=True)
    elif not (staging / hub.CARD).exists():
        (staging / hub.CARD).write_text(render_card(model), encoding="utf-8")
    if should_anonymize:
        _remove_identifying_names(model, staging)
        if public:
            _check_card_is_anonymous(model, directory, staging / hub.CARD)
    if not with_data:
        mark_data_withheld(staging)

    pipe = Pipeline.from_pretrained(staging)
    if not (staging / hub.PREVIEW).exists():
        write_preview(pipe, staging / hub.PREVIEW)
    return pipe.model


def mark_data_withheld(directory: Path) -> None:
    """Record in the config that `directory` has no training rows."""
    config = hub.read_json(directory / hub.CONFIG)
    config["training"]["data_withheld"] = True
    hub.write_json(directory / hub.CONFIG, config)


def check_rows_not_exposed(model: Model, source: str, public: bool) -> None:
    """Raise if the config would expose rows that are withheld. `source` is for error messages.

    The weights depend on the units and the reward, so neither can be changed in a copy.
    """
    data, reward = model.data, model.reward
    retrain = "Train it again with `smallfm-train all --overwrite` and the same data"
    if labels := find_exposed_classes(reward, data):
        names = ", ".join(format_value(data.get_title(label)) for label in labels)
        raise SmallFMError(
            f"{source} would give rows away: its reward in {hub.CONFIG} is computed from the fewer"
            f" than {MIN_DISTINCT_ROWS} distinct rows of {names}. {retrain}, with the default"
            " reward or one that does not depend on those rows, or publish the rows too, to a"
            " private repo or with --with-data."
        )
    if public and (not is_rounded(data.units) or has_bump_on_row(reward, data)):
        raise SmallFMError(
            f"{source} would give rows away: as in smallfm 0.1.0, its units hold the columns' exact"
            f" extremes or its bumps lie on rows. {retrain}, or publish to a private repo, or pass"
            " --with-data."
        )
    if public and may_expose_class(reward, data):
        raise SmallFMError(
            f"{source} may give rows away: a bump of its reward has the width of a one-row class,"
            " and it has no rows to check that against. Publish the model directory that has the"
            " rows, or publish to a private repo."
        )


def _remove_identifying_names(model: Model, staging: Path) -> None:
    """Remove the data's name, fingerprint, files and columns from the JSON files and card."""

    def redact_options(text: str) -> str:
        return IDENTIFYING_OPTION.sub(lambda match: f"--{match[1]} {match[1].upper()}", text)

    training = {key: value for key, value in model.training.items() if key == hub.DECODER}
    config = hub.read_json(staging / hub.CONFIG) | {"name": ANONYMOUS_NAME, "training": training}
    hub.write_json(staging / hub.CONFIG, config)
    for path in staging.glob(f"*/{hub.HISTORY}"):
        history = hub.read_json(path)
        hub.write_json(path, history | {"command": redact_options(history.get("command", ""))})
    title = f"model of {escape_markdown(model.data.name)}\n"
    anonymous_title = f"model of {ANONYMOUS_NAME}\n"
    edit_card(staging, lambda text: redact_options(text).replace(title, anonymous_title))


def _check_card_is_anonymous(model: Model, directory: Path, card_path: Path) -> None:
    """Raise if a line that the user added to the card names the data."""
    name = model.data.name
    if (
        name == ANONYMOUS_NAME
        or not card_path.exists()
        or has_valid_checksum(card_path.read_bytes())
    ):
        return
    pattern = re.compile(rf"(?<!\w)({re.escape(name)}|{re.escape(escape_markdown(name))})(?!\w)")
    generated_lines = render_card(model).splitlines()
    for line in card_path.read_text(encoding="utf-8").splitlines():
        if line not in generated_lines and pattern.search(IDENTIFYING_OPTION.sub("", line)):
            raise SmallFMError(
                f"Your edited card names the data, {format_value(name)}, in {format_value(line)}."
                f" Reword that line of {directory / hub.CARD}, or publish to a private repo, or"
                " pass --with-data."
            )
