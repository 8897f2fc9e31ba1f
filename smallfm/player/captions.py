"""The caption, table and curve that accompany a scene, computed from the scene's own runs."""

import math
from functools import lru_cache
from typing import Any

from smallfm.model.off_class import compute_off_class_rate
from smallfm.model.steering import Steering
from smallfm.player.bundles import pack_scene
from smallfm.player.packing import PackedBundle
from smallfm.player.views import STEPS
from smallfm.scenes.layouts import format_run_title, list_runs
from smallfm.scenes.panels import format_number
from smallfm.scenes.scene import Scene
from smallfm.scenes.simulator import SimulatedRun, Simulator
from smallfm.scenes.validation import find_unused_fields

UNCONTROLLED_CAPTION = "With no wind, the flow alone carries the noise. Lower λ to add a wind."
MAX_COLLAPSED_RADIUS = 0.02  # about a dot's diameter
MIN_RELATIVE_DIFFERENCE = 0.01  # of the reward's span; captions treat less as a tie


def build_reward_table(simulator: Simulator, scene: Scene) -> list[list[str]]:
    """Rows of titles, mean rewards and energies, with a column for each of the scene's runs."""
    steerings = list_runs(scene)
    runs = [simulator.simulate_run(steering, scene.particles, scene.seed) for steering in steerings]
    return [
        ["", *map(format_run_title, steerings)],
        ["mean reward", *(format_number(run.reward) for run in runs)],
        ["wind energy", *(format_number(run.energy) for run in runs)],
    ]


class CaptionBuilder:
    """Packs scenes together with their caption, table and metrics."""

    def __init__(self, simulator: Simulator) -> None:
        self.simulator, self.model = simulator, simulator.model
        self._get_on_class_rate = lru_cache(64)(self.measure_on_class_rate)

    def pack_scene(self, scene: Scene, **metadata: Any) -> PackedBundle:
        unused_fields = find_unused_fields(scene, "player")
        is_inactive = {
            "lambda": "lam" in unused_fields,
            "temperature": scene.alpha is None,
            "label": scene.layout == "pretrained",
            "compare": scene.layout in STEPS,
            "background": "background" in unused_fields,
        }
        return pack_scene(
            self.simulator,
            scene,
            caption=self.build_caption(scene),
            table=self.build_table(scene),
            metrics=None if is_inactive["lambda"] else self._compute_metrics(scene),
            inactive_fields=[name for name, inactive in is_inactive.items() if inactive],
            **metadata,
        )

    def build_table(self, scene: Scene) -> list[list[str]]:
        """Every run's on-class rate is for the scene's label, even that of the base flow."""
        header, *reward_rows = build_reward_table(self.simulator, scene)
        rates = (self._get_on_class_rate(steering, scene) for steering in list_runs(scene))
        rate_row = [
            "on the data" if scene.label is None else "on class",
            *("–" if rate is None else f"{rate:.0%}" for rate in rates),
        ]
        return [header, rate_row] if scene.layout in STEPS else [header, *reward_rows, rate_row]

    def build_caption(self, scene: Scene) -> str:
        if scene.layout == "pretrained":
            return "The base flow carries noise to the whole dataset. It knows of no classes."
        if scene.layout == "conditional" and scene.label is None:
            return "A copy of that flow learns the labels. Given none, it draws all the data too."
        if scene.layout == "conditional":
            return "A copy of that flow learns the labels, and takes the same noise to one class."
        if scene.layout == "messages":
            return "Where particles are, times the reward ahead of them, is where steered ones are."
        if scene.layout == "soft":
            support = _describe_support(scene)
            soft = f"Soft steering favours reward, and keeps samples spread over {support}."
            if scene.lam is None:
                return soft
            return f"The λ wind {self.describe_effect(scene)}. {soft}"
        if scene.lam is None:
            return UNCONTROLLED_CAPTION
        if scene.layout == "pair":
            effect = self.describe_effect(scene)
            return f"The same noise flows twice. On the right, a wind {effect}."
        if scene.layout == "rescaled" and scene.lam == self.model.default_lam:
            return f"At λ = {scene.lam:g} the two are the same wind. Drag λ, and they part."
        return self._compare_with_baseline(scene)

    def describe_effect(self, scene: Scene) -> str:
        """A verb phrase for what the control does to the samples."""
        steerings = Steering(scene.label), Steering(scene.label, scene.lam)
        uncontrolled, controlled = (self.simulate(steering, scene) for steering in steerings)
        before, after = (self._get_on_class_rate(steering, scene) for steering in steerings)
        if before is not None and after is not None and after < min(0.5, before - 0.25):
            support = _describe_support(scene)
            return f"is so strong that most samples leave {support} to hack the reward"
        collapsed_fraction = sum(
            cluster.fraction[-1]
            for cluster in controlled.clusters
            if cluster.median_radius < MAX_COLLAPSED_RADIUS
        )
        if collapsed_fraction > 0.5:
            return "piles most samples on the peaks of reward"
        gain = controlled.reward - uncontrolled.reward
        if gain > MIN_RELATIVE_DIFFERENCE * self.model.reward.span:
            return "nudges the samples towards reward"
        if math.isnan(uncontrolled.reward):
            return "steers them"
        return "gains almost nothing at this λ"

    def simulate(self, steering: Steering, scene: Scene) -> SimulatedRun:
        return self.simulator.simulate_run(steering, scene.particles, scene.seed)

    def measure_on_class_rate(self, steering: Steering, scene: Scene) -> float | None:
        """None if the model has no test for off-class samples."""
        samples = self.simulate(steering, scene).states[-1]
        label = self.model.data.resolve_label(scene.label)
        off_class_rate = compute_off_class_rate(self.model, samples, label)
        return None if off_class_rate is None else 1 - off_class_rate

    def _compute_metrics(self, scene: Scene) -> dict[str, float | None] | None:
        """The scene's point on each curve, from 0 to 1, if it shows the model's own control."""
        steering = Steering(scene.label, scene.lam)
        if steering not in list_runs(scene):
            return None
        low, high = self.model.reward.bounds
        reward = (self.simulate(steering, scene).reward - low) / max(high - low, 1e-30)
        return {
            "reward": None if math.isnan(reward) else reward,
            "on_class": self._get_on_class_rate(steering, scene),
        }

    def _compare_with_baseline(self, scene: Scene) -> str:
        trained, baseline = (self.simulate(steering, scene) for steering in list_runs(scene))
        trained_j, baseline_j = (
            run.reward - scene.lam / 2 * run.energy for run in (trained, baseline)
        )
        margin = (trained_j - baseline_j) / (MIN_RELATIVE_DIFFERENCE * self.model.reward.span)
        verdict = "less" if margin > 1 else "more" if margin < -1 else "about as much"
        description = "needs no training" if scene.versus else "is only rescaled"
        if baseline.held_steps:
            description += f", computed at each of {baseline.held_steps} steps,"
        return (
            f"A wind that {description} earns {verdict} here: reward minus the wind's cost is"
            f" {format_number(baseline_j)}, against {format_number(trained_j)}."
        )


def _describe_support(scene: Scene) -> str:
    return "the data" if scene.label is None else "the class"
