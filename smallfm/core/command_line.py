"""Setup and error reporting shared by the `smallfm` and `smallfm-train` commands."""

import inspect
import io
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from smallfm.core.errors import SmallFMError

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is already trained.")]


def create_app(summary: str) -> typer.Typer:
    # Plain-text help does not import rich, which would double the run time of `--help`.
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def with_options(options: Mapping[str, tuple[Any, Any]]) -> Callable[[Any], Any]:
    """Replace the `**keywords` in a command's signature by `options`: name → (type, default)."""

    def add_options(command: Any) -> Any:
        *parameters, _ = inspect.signature(command).parameters.values()
        for name, (hint, default) in options.items():
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(name, kind, default=default, annotation=hint))
        command.__signature__ = inspect.Signature(parameters)
        return command

    return add_options


@contextmanager
def report_errors() -> Iterator[None]:
    """On `SmallFMError`, exit with its message on stderr and no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # not every console can encode λ
    try:
        yield
    except SmallFMError as error:
        sys.exit(f"Error: {error}")
