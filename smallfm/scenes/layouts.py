"""The layouts: the panels, clock and legend of each."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
from torch import Tensor

from smallfm.core.errors import SmallFMError
from smallfm.model.sample_bank import create_soft_control
from smallfm.model.steering import Steering
from smallfm.scenes.grids import KNOTS, evaluate_over_time
from smallfm.scenes.layers import Array, Arrows, Dots, FigureSpec, Heatmap, Panel, SelectedPath
from smallfm.scenes.panels import (
    CLOCK_STEPS,
    PanelBuilder,
    build_cluster_annotations,
    build_cluster_discs,
)
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import EntrySteering, Simulator

MAX_MESSAGE_TIME = 0.975  # After this time, the messages have detail finer than a heatmap cell.
STILL_SWEEP_LAM_MULTIPLIERS = (10, 3, 1, 0.5, 0.2, 0.1, 0.03)
MIN_ASPECT_RATIO_FOR_TWO_PANELS = 1.4
LEGEND_ENTRIES = {
    (Dots, "particle"): ("●", "samples"),
    (Dots, "data"): ("●", "data"),
    (Arrows, "flow"): ("➞", "flow"),
    (Arrows, "wind"): ("➞", "wind"),
    (Arrows, "ink"): ("➞", "total field"),
    (SelectedPath, "ink"): ("━", "path, no wind"),
    (SelectedPath, "wind"): ("━", "with wind"),
}


def build_figure(simulator: Simulator, scene: Scene, is_still: bool = False) -> FigureSpec:
    """Simulate a validated scene, and build its figure. A still shows only one time."""
    build_layout = _LAYOUT_BUILDERS.get(scene.layout, _build_comparison)
    if is_still and scene.layout == "sweep":
        build_layout = _build_still_sweep
    spec = build_layout(PanelBuilder(simulator, scene), scene.steering)
    return replace(spec, title=scene.title, selected_index=scene.follow)


def list_runs(scene: Scene, include_own_control: bool = True) -> list[Steering]:
    """The runs that a scene compares, from left to right."""
    steering, base = scene.steering, Steering(stage="base")
    controlled = [replace(steering, lam=lam) for lam in scene.lams]
    # Beside the model's own control they name baselines. Otherwise they are a user's entry names.
    names = [name.replace("_", "-") if include_own_control else name for name in scene.versus]
    entries: list[Steering] = [EntrySteering(**vars(steering), name=name) for name in names]
    return {
        "pair": [scene.uncontrolled, *controlled],
        "versus": [steering, *entries] if include_own_control else entries,
        "images": [scene.uncontrolled, steering],
        "pretrained": [base],
        "conditional": [base, scene.uncontrolled],
        "rescaled": [replace(steering, rescale=False), replace(steering, rescale=True)],
        "soft": [replace(steering, alpha=None), replace(steering, lam=None)],
    }.get(scene.layout, controlled)


def format_run_title(steering: Steering) -> str:
    if isinstance(steering, EntrySteering):
        return f"{steering.name}, {format_run_title(steering.steering)}"
    if steering.alpha is not None:
        return f"soft, α = {steering.alpha:.3g}"
    if steering.lam is None:
        return {"base": "pretrained", "distilled": "distilled"}.get(steering.stage, "no wind")
    return f"rescaled, λ = {steering.lam:.3g}" if steering.rescale else f"λ = {steering.lam:.3g}"


def _format_panel_title(builder: PanelBuilder, run: Steering) -> str:
    return f"{builder.get_class_title(run)} · {format_run_title(run)}"


def _list_panel_runs(builder: PanelBuilder) -> list[Steering]:
    return list_runs(builder.scene, include_own_control=not builder.simulator.entries)


def _create_spec(
    builder: PanelBuilder, panels: Iterable[Panel], clock_prefix: str = "", heatmap_name: str = ""
) -> FigureSpec:
    """Add a legend to `panels`, and a clock from t = 0 to 1."""
    panels = tuple(panels)
    marks = {
        (type(layer), layer.colour)
        for panel in panels
        for layer in panel.layers
        if isinstance(layer, Dots | Arrows | SelectedPath) and layer.values.size
    }
    if builder.scene.follow is None:
        marks = {mark for mark in marks if mark[0] is not SelectedPath}
    legend = [
        (symbol, colour, name)
        for (layer_type, colour), (symbol, name) in LEGEND_ENTRIES.items()
        if (layer_type, colour) in marks
    ]
    if heatmap_name or (builder.shows_reward and not builder.simulator.needs_projection):
        names = ("value −V" if len(panel.layers[0].values) > 1 else "reward" for panel in panels)
        legend.append(("■", "peak", heatmap_name or " | ".join(dict.fromkeys(names))))
    if builder.scene.layout != "grid":
        clock_prefix += builder.format_projection_note(_list_panel_runs(builder))
    clock = tuple(f"{clock_prefix}t = {k / CLOCK_STEPS:.2f}" for k in range(CLOCK_STEPS + 1))
    return FigureSpec(panels, clock, tuple(legend), KNOTS)


def _build_comparison(builder: PanelBuilder, _: Steering, *first_panels: Panel) -> FigureSpec:
    """A panel for each of `list_runs`."""
    panels = list(first_panels)
    for run in _list_panel_runs(builder):
        title = format_run_title(run) if run.stage == "base" else _format_panel_title(builder, run)
        panels.append(builder.build_flow_panel(title, run))
    return _create_spec(builder, panels)


def _build_pretrained(builder: PanelBuilder, steering: Steering) -> FigureSpec:
    points = builder.simulator.project_to_view(builder.simulator.model.data.points, None)
    layers = (builder.build_heatmap(Steering()), builder.build_dots(points[None], "data"))
    return _build_comparison(builder, steering, Panel("the data", ("",), layers))


def _build_images(builder: PanelBuilder, steering: Steering) -> FigureSpec:
    """Uncontrolled images, the controlled latents on a plane, and the controlled images."""
    uncontrolled, controlled = (
        builder.build_image_panel(_format_panel_title(builder, run), run)
        for run in list_runs(builder.scene)
    )
    latents = builder.build_flow_panel(
        "their latents", steering, [builder.build_heatmap(steering)], builder.tile_count
    )
    return _create_spec(builder, [uncontrolled, replace(latents, note=("",)), controlled])


def _build_class_grid(builder: PanelBuilder, steering: Steering) -> FigureSpec:
    runs = [replace(steering, label=label) for label in builder.simulator.model.data.all_labels]
    panels = (builder.build_flow_panel(builder.get_class_title(run), run) for run in runs)
    projection_note = "a plane each · " if builder.simulator.needs_projection else ""
    return _create_spec(builder, panels, f"{projection_note}{format_run_title(steering)} · ")


def _build_sweep(builder: PanelBuilder, steering: Steering) -> FigureSpec:
    """The samples as λ decreases. A wide figure also shows the uncontrolled samples."""
    knots = np.linspace(1, 0, builder.scene.frames)[::-1]
    low, high = builder.simulator.model.lam_range
    lams = (high * (low / high) ** knots).tolist()
    panels = [_build_sweep_panel(builder, steering, lams)]
    width, height = builder.scene.size
    if width > MIN_ASPECT_RATIO_FOR_TWO_PANELS * height:
        run = builder.simulate_run(steering.uncontrolled)
        title = f"{builder.get_class_title(steering)} · no wind"
        layers = (
            *builder.build_background(steering.uncontrolled),
            builder.build_dots(run.path[-1:]),
        )
        uncontrolled = Panel(title, (builder.format_reward(run),), layers)
        panels = [uncontrolled, replace(panels[0], title="with wind")]
    prefix = builder.format_projection_note([])
    clock = tuple(f"{prefix}λ = {float(f'{lam:.2g}'):g}" for lam in lams)
    spec = _create_spec(builder, panels)
    return replace(spec, clock=clock, knots=knots, interpolates=False, easing=1.0)


def _build_sweep_panel(builder: PanelBuilder, steering: Steering, lams: list[float]) -> Panel:
    """A panel whose knots are the final samples at each of `lams`."""
    samples, notes, clusters_by_lam, annotations = [], [], [], []
    for index, lam in enumerate(lams):
        run = builder.simulate_run(replace(steering, lam=lam))
        samples.append(run.path[-1].copy())  # A view would keep the whole path in memory.
        notes.append(builder.format_reward(run))
        clusters_by_lam.append(run.clusters)
        for annotation in build_cluster_annotations(run.clusters):
            strings = tuple(annotation.strings[0] if k == index else "" for k in range(len(lams)))
            annotations.append(replace(annotation, strings=strings))
    # Pad with discs of zero area.
    shape = (len(lams), max(map(len, clusters_by_lam)))
    centres, fractions = np.zeros((*shape, 2)), np.zeros(shape)
    for row, clusters in enumerate(clusters_by_lam):
        for column, cluster in enumerate(clusters):
            centres[row, column], fractions[row, column] = cluster.centre[-1], cluster.fraction[-1]
    layers = (
        *builder.build_background(steering.uncontrolled),
        build_cluster_discs(centres, fractions),
        builder.build_dots(np.stack(samples)),
    )
    return Panel(builder.get_class_title(steering), tuple(notes), layers, tuple(annotations))


def _build_still_sweep(builder: PanelBuilder, steering: Steering) -> FigureSpec:
    """A panel for each of a few values of λ."""
    (low, high), scale = builder.simulator.model.lam_range, builder.simulator.model.default_lam
    lams = dict.fromkeys(min(max(scale * k, low), high) for k in STILL_SWEEP_LAM_MULTIPLIERS)
    builder = replace(builder, scene=replace(builder.scene, arrows="none"))
    runs = [steering.uncontrolled, *(replace(steering, lam=lam) for lam in lams)]
    panels = (builder.build_flow_panel(format_run_title(run), run) for run in runs)
    clock = (builder.format_projection_note([]) + builder.get_class_title(steering),)
    return replace(_create_spec(builder, panels), clock=clock)


def _build_messages(builder: PanelBuilder, steering: Steering) -> FigureSpec:
    """Soft steering's forward message, its backward message, and their product."""
    model = builder.simulator.model.sampled_model
    if model.noise_scale != 1:
        raise SmallFMError(
            "layout='messages' needs a flow whose noise is N(0, I) in model coordinates, but"
            f" noise_scale={model.noise_scale:g}.",
            key="layout",
        )
    control = create_soft_control(model, steering)

    def evaluate_message(compute_message: Callable[..., Tensor]) -> Array:
        return evaluate_over_time(lambda x, t: compute_message(x, min(t, MAX_MESSAGE_TIME)))

    def build_heatmap(values: Array) -> Heatmap:
        """The square root makes small values visible, and preserves the product."""
        return Heatmap(np.sqrt(values / values.max(axis=(1, 2), keepdims=True).clip(1e-30)))

    forward = evaluate_message(control.compute_forward_message)
    backward = evaluate_message(control.compute_backward_message)
    panels = (
        builder.build_flow_panel("forward p", steering.uncontrolled, [build_heatmap(forward)]),
        Panel("× backward β", ("",), (build_heatmap(backward),)),
        builder.build_flow_panel("= marginal", steering, [build_heatmap(forward * backward)]),
    )
    clock_prefix = f"{builder.get_class_title(steering)} · α = {steering.alpha:.3g} · "
    return _create_spec(builder, panels, clock_prefix, "message")


_LAYOUT_BUILDERS: dict[str, Callable[[PanelBuilder, Steering], FigureSpec]] = {
    "pretrained": _build_pretrained,
    "images": _build_images,
    "grid": _build_class_grid,
    "sweep": _build_sweep,
    "messages": _build_messages,
}
