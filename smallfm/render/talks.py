"""Draws the figures of a talk incrementally: only those whose inputs or outputs have changed."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any

import torch

from smallfm import hub
from smallfm.core.errors import SmallFMError
from smallfm.core.files import hash_file, write_atomically
from smallfm.core.parallel import run_in_parallel
from smallfm.core.progress import show_progress
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.model.storage import load_model
from smallfm.render import encode
from smallfm.render.environment import describe_environment
from smallfm.render.frames import list_frame_names
from smallfm.render.talk_file import TalkFigure, prefix_errors, read_talk
from smallfm.scenes.simulator import Simulator

RUN_CACHE_SIZE = 512


@reset_torch_modes()
def talk(file: str | Path, model: hub.Source = None, revision: str | None = None) -> list[Path]:
    """Validate the whole talk file, then draw its outdated figures. Returns their paths."""
    file, snapshot = Path(file).expanduser(), hub.locate(model, revision=revision)
    simulator = Simulator(load_model(snapshot), RUN_CACHE_SIZE)
    figures = read_talk(file, simulator)
    model_hashes = [hash_file(snapshot.directory / name) for name in hub.FILES]
    inputs_hash = _hash_json([describe_environment(), model_hashes])
    manifest, manifest_lock = file.with_name(f".{file.name}.drawn"), Lock()
    recorded_hashes = manifest.read_text(errors="replace").split() if manifest.is_file() else []
    hashes = {figure: _hash_figure(figure, inputs_hash) for figure in figures}
    outdated = [figure for figure in figures if hashes[figure] not in recorded_hashes]
    # The manifest lists only up-to-date figures, so the next call resumes after an interrupt.
    current_hashes = [value for value in hashes.values() if value in recorded_hashes]

    def record_figure(figure: TalkFigure) -> None:
        with manifest_lock, write_atomically(manifest) as temporary_path:
            current_hashes.append(_hash_figure(figure, inputs_hash))
            temporary_path.write_text("\n".join(current_hashes))

    for figure in outdated:
        with prefix_errors(figure.location):
            _create_directory(figure.path.parent)
    if outdated:
        _draw_figures(simulator, outdated, record_figure)
    return [figure.path for figure in outdated]


def _draw_figures(
    simulator: Simulator, figures: list[TalkFigure], on_drawn: Callable[[TalkFigure], None]
) -> None:
    """Players mostly simulate and other formats mostly draw, so each group gets one worker."""
    players = [figure for figure in figures if encode.get_output_kind(figure.path) == "player"]
    others = [figure for figure in figures if figure not in players]
    thread_count = torch.get_num_threads()

    def draw_group(group: list[TalkFigure]) -> None:
        if group is players:  # A player distributes its runs over torch's thread count.
            torch.set_num_threads(thread_count)
        for figure in group:
            with prefix_errors(figure.location):
                encode.write_scene(simulator, figure.scene, figure.path)
            on_drawn(figure)
            advance(1)

    with show_progress("drawing", len(figures)) as advance:
        run_in_parallel(draw_group, [others, players], worker_count=2)


def _create_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SmallFMError(f"Cannot create {directory}: {error.strerror}.", key="file") from error


def _hash_figure(figure: TalkFigure, inputs_hash: str) -> str:
    """A hash of the figure's inputs and of the current content of its output files."""
    names = [figure.path.name]
    if encode.get_output_kind(figure.path) == "set of frames":
        names = list_frame_names(figure.path, figure.scene.frames)
    output_hashes = [hash_file(figure.path.with_name(name)) for name in names]
    return _hash_json([inputs_hash, figure.name, repr(figure.scene), output_hashes])


def _hash_json(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
