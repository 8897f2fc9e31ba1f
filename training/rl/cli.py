"""The `smallfm-train` commands that train in Gymnasium environments."""

from importlib.util import find_spec
from pathlib import Path
from statistics import fmean, median
from typing import Annotated, Any

from typer import Argument, Option

from smallfm.core.command_line import Overwrite, create_app
from smallfm.core.errors import SmallFMError

from .config import RLConfig
lazy from .claims import METRIC_TITLES, evaluate_claims
lazy from .environments import make_environment
lazy from .sac import train as train_sac
lazy from .saving import train_and_save
lazy from .soft_q import train as train_soft_q

cli = create_app("")

REPORTED_EPISODE_COUNT = 10

OutputDirectory = Annotated[Path, Argument(metavar="FOLDER")]
Steps = Annotated[int, Option(help="Environment steps, each with one update.")]
LearningRate = Annotated[float, Option("--rate", help="The initial learning rate.")]


@cli.command("soft-q")
def run_soft_q(
    env: Annotated[str, Argument(help="An environment with discrete actions, as CartPole-v1.")],
    directory: OutputDirectory,
    steps: Steps = RLConfig.steps,
    alpha: Annotated[float | None, Option(help="The temperature. [default: 0.1]")] = None,
    discount: float = RLConfig.discount,
    learning_rate: LearningRate = RLConfig.learning_rate,
    seed: int = RLConfig.seed,
    overwrite: Overwrite = False,
) -> None:
    """Learn a policy by soft Q-learning."""
    _require_gymnasium()
    config = RLConfig(steps, alpha, discount, learning_rate, seed)
    _run_training(train_soft_q, env, directory, config, overwrite)


@cli.command("sac")
def run_sac(
    env: Annotated[str, Argument(help="An environment with continuous actions, as Pendulum-v1.")],
    directory: OutputDirectory,
    gradient: Annotated[str, Option(help="reparameterised | reinforce")] = "reparameterised",
    steps: Steps = RLConfig.steps,
    alpha: Annotated[float | None, Option(help="The temperature. [default: tuned]")] = None,
    discount: float = RLConfig.discount,
    learning_rate: LearningRate = RLConfig.learning_rate,
    seed: int = RLConfig.seed,
    overwrite: Overwrite = False,
) -> None:
    """Learn a policy by soft actor-critic."""
    _require_gymnasium()
    config = RLConfig(steps, alpha, discount, learning_rate, seed)
    _run_training(train_sac, env, directory, config, overwrite, gradient=gradient)


@cli.command("claims")
def run_claims(
    out: Annotated[Path, Argument(help="The figure: .png, .pdf or .svg")],
    seeds: Annotated[int, Option(min=1, max=100)] = 7,
) -> None:
    """Test three claims for entropy regularization against the same algorithm at alpha = 0."""
    _require_gymnasium()
    for name, trials in evaluate_claims(out, seeds).items():
        for metric in METRIC_TITLES:
            values = [getattr(trial, metric) for trial in trials]
            extent = f"{min(values):.4g} to {max(values):.4g}"
            print(f"{name}: {metric.replace('_', ' ')}, median {median(values):.4g} ({extent})")


def _run_training(
    train: Any, env_name: str, directory: Path, config: RLConfig, overwrite: bool, **options: str
) -> None:
    env = make_environment(env_name)
    returns = train_and_save(directory, lambda: train(env, config, **options), overwrite)
    if recent := returns[-REPORTED_EPISODE_COUNT:]:
        print(f"The last {len(recent)} episodes returned {fmean(recent):.4g} on average.")
    print(directory)


def _require_gymnasium() -> None:
    if find_spec("gymnasium") is None:
        raise SmallFMError("This command needs the rl extra: pip install gymnasium")
