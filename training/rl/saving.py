"""The output directory of an RL run: the policy, the episode returns and the learning curve."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from smallfm import hub
from smallfm.core.errors import SmallFMError
from smallfm.core.files import (
    has_visible_entries,
    hash_file,
    lock_directory,
    replace_files_atomically,
)
from smallfm.render import charts
from smallfm.scenes.theme import CLASS_COLOURS

from .policies import POLICY_CONFIG, Policy, write_policy
from .replay_buffer import EpisodeReturns

CURVE = "curve.png"
FILES = (POLICY_CONFIG, hub.WEIGHTS, hub.HISTORY, CURVE)


def train_and_save(
    directory: Path, train: Callable[[], tuple[Policy, EpisodeReturns]], overwrite: bool
) -> list[float]:
    """Check `directory`, call `train`, and save the results. Return each episode's return."""
    with lock_directory(directory):
        if has_visible_entries(directory) and not overwrite:
            raise SmallFMError(
                f"{directory} is not empty. Choose another directory, or pass --overwrite."
            )
        with replace_files_atomically(
            directory, _list_owned_files, FILES, keep_full_copy=True
        ) as temporary_directory:
            policy, episodes = train()
            write_policy(policy, temporary_directory)
            steps, returns = np.reshape(episodes, (-1, 2)).T
            with charts.write_chart(temporary_directory / CURVE, 1, 1, (800, 500)) as (axes,):
                axes.plot(steps, returns, "o-", color=CLASS_COLOURS[0], markersize=3)
                charts.set_titles(axes, "Return of each training episode", "steps played")
            history = {"episodes": episodes, "curve": hash_file(temporary_directory / CURVE)}
            hub.write_json(temporary_directory / hub.HISTORY, history)
    return returns.tolist()


def _list_owned_files(directory: Path) -> list[str]:
    """List a saved policy's files. The curve counts only if it has the hash in the history."""
    if not hub.has_smallfm_config(directory, POLICY_CONFIG):
        return []
    history = hub.read_json(directory / hub.HISTORY) if (directory / hub.HISTORY).exists() else {}
    is_curve_unmodified = history.get("curve") == hash_file(directory / CURVE)
    return [name for name in FILES if name != CURVE or is_curve_unmodified]
