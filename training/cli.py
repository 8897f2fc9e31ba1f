"""The `smallfm-train` command. Imports are lazy, so that `--help` is fast."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from smallfm.core.command_line import Overwrite, create_app, report_errors, with_options
from smallfm.core.errors import SmallFMError
from smallfm.core.registry import list_methods
lazy from smallfm.rewards.files import read_comparisons
lazy from smallfm.rewards.preferences import fit_preferences

from .cli_data import load_dataset, read_table_or_images
from .rl import cli as rl
lazy from .dropout_sweep import write_dropout_sweep
lazy from .publishing.model import find_model_repo, push, resolve_flag_pair
lazy from .publishing.space import push_space, push_static, write_space, write_static
lazy from .run import train
lazy from .settings import DEFAULT_STAGES, Settings

cli = create_app("Train, inspect and publish smallfm models.")

ModelDirectory = Annotated[Path, Argument(metavar="FOLDER")]


def _define_option(
    text: str | None, default: Any = None, hint: Any = str | None
) -> tuple[Any, Any]:
    return Annotated[hint, Option(help=text)], default


def _define_flag(name: str, text: str) -> tuple[Any, bool]:
    return Annotated[bool, Option(name, help=text)], False


OPTIONS = {
    "data": _define_option(
        "A table, or spiral, moons, gaussians or checkerboard. [default: spiral]"
    ),
    "word": _define_option("Train on this word, with a class for each letter."),
    "images": _define_option(
        "A directory of images, MNIST's IDX files or an .npz.", hint=Path | None
    ),
    "columns": _define_option("Any number of a table's columns, as a,b,c, or '*' for all numeric."),
    **dict.fromkeys(("x", "y", "label"), _define_option("A column, if it cannot be inferred.")),
    "encoding": _define_option("A table's encoding, such as cp1252."),
    "sheet": _define_option("The name of a worksheet in an .xlsx file."),
    "header": _define_option("The row of a table's header, counted from 1, or none."),
    "decimal": _define_option("A table's decimal mark: . or ,"),
    "scaling": _define_option(
        "Fit a table's axes to the view: each | alike | none. [default: each]"
    ),
    "reward": _define_option(
        "Bumps (.json), an image or a fitted .safetensors."
        " For images: brightness, symmetry or like:CLASS."
    ),
    "no_reward": _define_flag("--no-reward", "Train the two flows, with no reward or control."),
    "recipe": _define_option("default | article", "default"),
    "dropout": _define_option("The label dropout rate. [default: the recipe's]", hint=float | None),
    "method": _define_option(
        " | ".join(list_methods("value")) + " [default: grid in 2-D, or else rollout]"
    ),
    "device": _define_option("Such as cuda. The grid method stays on the CPU.", "cpu"),
    "seed": _define_option(None, 0, int),
    "quick": _define_flag("--quick", "A less accurate model, from far fewer steps."),
    "overwrite": (Overwrite, False),
    "private": _define_flag("--private", "Create the repo as private."),
    "public": _define_flag("--public", "Create the repo as public, even for your own data."),
    "tag": _define_option("Tag the commit."),
    "no_data": _define_flag("--no-data", "Publish no sample of the points."),
    "with_data": _define_flag("--with-data", "Publish the points, even in a public repo."),
}
PUSH_OPTIONS = ("private", "public", "tag", "no_data", "with_data")
PARSING_OPTIONS = ("encoding", "sheet", "header", "decimal")
TABLE_OPTIONS = ("x", "y", "label", "columns", "scaling", *PARSING_OPTIONS)
RUN_OPTIONS = ("device", "seed", "quick", "overwrite")
PATH_OPTIONS = ("data", "images", "reward")


def add_options(*names: str) -> Any:
    """A decorator that gives a command these `OPTIONS` as its keywords."""
    return with_options({name: OPTIONS[name] for name in names})


@cli.command("all")
@add_options(*OPTIONS)
def train_all(
    context: Context,
    directory: ModelDirectory,
    repo: Annotated[
        str | None, Option("--push", metavar="REPO", help="Publish it afterwards.")
    ] = None,
    **options: Any,
) -> None:
    """Train the base flow, the conditional flow and the value network."""
    push_options = {name: options[name] for name in PUSH_OPTIONS}
    push_arguments = _format_options(push_options)
    if repo is not None:
        # Validate these before training, which takes minutes.
        _resolve_data_flags(options["with_data"], options["no_data"])
        find_model_repo(repo, options["private"], options["public"], options["tag"])
    elif push_arguments:
        raise SmallFMError(f"Options such as {push_arguments[0]} go with --push.")
    _train_stages(context, DEFAULT_STAGES)
    if repo is not None:
        try:
            push_directory(directory, repo, **push_options)
        except SmallFMError as error:
            retry = shlex.join(["smallfm-train", "push", str(directory), repo, *push_arguments])
            raise SmallFMError(f"{error}\nThe model is saved. To try again: {retry}") from error


@cli.command("base")
@add_options("data", "word", "images", *TABLE_OPTIONS, "reward", "recipe", *RUN_OPTIONS)
def train_base(context: Context, directory: ModelDirectory, **_: Any) -> None:
    """Train the base flow alone."""
    _train_stages(context, ("base",))


@cli.command("conditional")
@add_options("data", "images", *TABLE_OPTIONS, "recipe", "dropout", *RUN_OPTIONS)
def train_conditional(context: Context, directory: ModelDirectory, **_: Any) -> None:
    """Fine-tune a copy of FOLDER's base flow on the labels. A large table needs --data again."""
    _train_stages(context, ("conditional",))


@cli.command("value")
@add_options("reward", "method", *RUN_OPTIONS)
def train_value(context: Context, directory: ModelDirectory, **_: Any) -> None:
    """Train the value network for FOLDER's conditional flow."""
    _train_stages(context, ("value",))


@cli.command("distil")
@add_options(*RUN_OPTIONS)
def train_distilled(
    context: Context, directory: ModelDirectory, lam: float = 1.0, **_: Any
) -> None:
    """Fit one network to FOLDER's flow plus its control at one λ."""
    _train_stages(context, ("distilled",))


@cli.command("dropout")
@add_options("recipe", "seed", "quick")
def sweep_dropout(
    out: Annotated[Path, Argument(help="The figure: .png, .pdf or .svg")], **settings: Any
) -> None:
    """Train the spiral's conditional flow at label dropout rates from 0 to 1, and plot them."""
    write_dropout_sweep(out, Settings(**settings))
    print(out)


@cli.command("inspect")
@add_options(*TABLE_OPTIONS)
def inspect_data(
    path: Annotated[Path, Argument(help="A table, or an image set as --images takes it.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    **table_options: Any,
) -> None:
    """Report what training would read from a table or an image set, and what it would drop."""
    result = read_table_or_images(path, table_options)
    print(json.dumps(result.to_json(), indent=1) if as_json else result)


@cli.command("reward")
@add_options(*PARSING_OPTIONS)
def fit_reward(
    comparisons: Annotated[Path, Argument(help="A table: winner_x, winner_y, loser_x, loser_y")],
    out: Annotated[Path, Argument(help="A .safetensors file, for --reward")],
    **parsing_options: Any,
) -> None:
    """Fit a reward to pairwise preferences."""
    if out.suffix != ".safetensors":
        raise SmallFMError(f"The name of a fitted reward must end in .safetensors, unlike {out}.")
    winners, losers, dropped_count = read_comparisons(comparisons, **parsing_options)
    reward = fit_preferences(winners, losers)
    reward.save(out)
    accuracy = (reward(winners) > reward(losers)).float().mean()
    print(
        f"{out} agrees with {accuracy:.0%} of {len(winners):,} comparisons"
        f" ({dropped_count:,} dropped)."
    )


@cli.command("push")
@add_options(*PUSH_OPTIONS)
def push_directory(
    directory: ModelDirectory,
    repo: str,
    keep_card: Annotated[
        bool, Option("--keep-card", help="Leave the Hub's card as it is.")
    ] = False,
    **options: Any,
) -> None:
    """Publish a model directory to the Hub, in one commit."""
    with_data = _resolve_data_flags(options.pop("with_data"), options.pop("no_data"))
    print(push(directory, repo, keep_card=keep_card, with_data=with_data, **options))


@cli.command("space")
@add_options("private", "public", "no_data", "with_data")
def publish_space(
    repo: Annotated[str | None, Argument(help="The Space. Not needed with --out.")] = None,
    model: Annotated[
        str | None, Option(help="A Hub repo. With --static also a directory, or the bundled model.")
    ] = None,
    static: Annotated[bool, Option("--static", help="One HTML file, which is free.")] = False,
    out: Annotated[Path | None, Option(help="Write the files here, and upload nothing.")] = None,
    **flags: bool,
) -> None:
    """Create or update a Space: the Gradio page from this checkout, or the static player."""
    private = resolve_flag_pair(flags["private"], flags["public"], "--private or --public")
    with_data = _resolve_data_flags(flags["with_data"], flags["no_data"])
    if out is not None and (repo is not None or private is not None):
        raise SmallFMError("--out uploads nothing, so it takes no repo, --private or --public.")
    if not static and with_data is not None:
        raise SmallFMError("A Docker Space shows what `push` published. Choose the rows there.")
    if not static and model is None:
        raise SmallFMError("A Docker Space needs --model REPO.")
    if out is not None:
        if static:
            write_static(out, model, True, with_data)
        else:
            write_space(out, str(model))
        print(out)
    elif repo is None:
        raise SmallFMError("Name the Space's repo, or give --out FOLDER.")
    elif static:
        print(push_static(repo, model, private, with_data))
    else:
        print(push_space(repo, str(model), private))


cli.add_typer(rl.cli)


def _train_stages(context: Context, stages: tuple[str, ...]) -> None:
    options = {k: v for k, v in context.params.items() if k not in ("repo", *PUSH_OPTIONS)}
    directory, overwrite = options.pop("directory"), options.pop("overwrite")
    command = _format_command(context, options)
    table_options = {name: options.pop(name, None) for name in TABLE_OPTIONS}
    data = load_dataset(options.pop("data", None), options.pop("word", None), table_options)
    if options.pop("no_reward", False):
        if options["reward"] is not None:
            raise SmallFMError("Give --reward or --no-reward, not both.")
        stages, options["reward"] = ("base", "conditional"), False
    train(directory, data, stages=stages, overwrite=overwrite, command=command, **options)
    print(directory)


def _format_command(context: Context, options: dict[str, Any]) -> str:
    """The command for the model card. The card is published, so paths become file names."""
    defaults = {parameter.name: parameter.default for parameter in context.command.params}
    changed = {name: value for name, value in options.items() if value != defaults[name]}
    for name in changed.keys() & PATH_OPTIONS:
        if (path := Path(changed[name])).exists():
            changed[name] = path.name
    arguments = [str(context.info_name), "FOLDER", *_format_options(changed)]
    return shlex.join(["smallfm-train", *arguments])


def _format_options(options: dict[str, Any]) -> list[str]:
    """Command-line arguments for the options that are set."""
    arguments = []
    for name, value in options.items():
        if value is not None and value is not False:
            arguments += [f"--{name.replace('_', '-')}", *([] if value is True else [str(value)])]
    return arguments


def _resolve_data_flags(with_data: bool, no_data: bool) -> bool | None:
    return resolve_flag_pair(with_data, no_data, "--with-data or --no-data")


def main() -> None:
    with report_errors():
        cli()
