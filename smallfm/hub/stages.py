"""The training stages. Each produces one network, saved in a subdirectory of the same name."""

from typing import NamedTuple


class Stage(NamedTuple):
    """`part` is the `Model` field that holds the network, and `command` the subcommand to train it.

    If `is_aligned`, the network is valid only for the flow and reward that it was trained on.
    """

    title: str
    part: str
    command: str
    is_aligned: bool = False


STAGES = {
    "base": Stage("base flow", "base", "base"),
    "conditional": Stage("conditional flow", "flow", "conditional"),
    "value": Stage("value network", "control", "value", is_aligned=True),
    "distilled": Stage("distilled flow", "distilled", "distil", is_aligned=True),
}
