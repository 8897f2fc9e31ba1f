"""The facade: load a model, sample it and evaluate its fields, all in the data's own units."""

from collections.abc import Callable, Sized
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from smallfm import hub
from smallfm.control.adapters import UserControl, UserFlow, UserReward
from smallfm.control.base import Control
from smallfm.control.grid import GridWind, validate_grid_dimension
from smallfm.control.guidance import GuidanceControl
from smallfm.control.learned import NetworkControl
from smallfm.core.errors import SmallFMError, format_value
from smallfm.core.torch_modes import reset_torch_modes, validate_device
from smallfm.core.types import ControlFunction, Flow, RewardFunction, Time
from smallfm.core.validation import validate_float
from smallfm.data.dataset import Dataset, Label
from smallfm.data.units import create_identity_units
from smallfm.flow.closed_form import PointFlow
from smallfm.flow.ode import CHUNK_SIZE
from smallfm.model.devices import copy_to_device
from smallfm.model.dynamics import create_dynamics
from smallfm.model.model import Model, ModelProvider
from smallfm.model.pretrained import NETWORK_TYPES
from smallfm.model.sampling import Run, sample_model
from smallfm.model.steering import Steering
from smallfm.model.storage import load_model, save_model
from smallfm.networks.base import Network
from smallfm.networks.value import ValueNetwork
from smallfm.rewards.base import Reward
from smallfm.rewards.callable import CallableReward
from smallfm.rewards.unsaved import UnsavedReward
lazy from smallfm.data.arrays import create_origin_centred_dataset
lazy from smallfm.player.notebook import show_player

# How far a time may lie outside [0, 1], where a field equals its value at the nearer end. An
# adaptive solver may evaluate the whole batch at one time far outside.
MAX_TIME_OVERSHOOT = 0.1
MAX_SHARED_TIME = 1e9


class Pipeline(ModelProvider):
    """A flow, a control, a reward and the data.

    The parts work in model coordinates, and each may be any callable: a flow is (x, t, label), a
    control `wind` is (x, t, label, lam), and a reward is (x).
    """

    _device = torch.device("cpu")
    _directory: Path | None = None

    def __init__(
        self, data: Dataset, reward: RewardFunction, flow: Flow, wind: ControlFunction | None = None
    ) -> None:
        model_units = create_identity_units(data.dim)
        if not isinstance(reward, Reward):
            model_data = replace(data, units=model_units, decoder=None)
            reward = CallableReward(UserReward(reward, model_data), data)
        if not isinstance(flow, Network | PointFlow | UserFlow):
            flow = UserFlow(flow, model_units)
        if isinstance(wind, GridWind):
            validate_grid_dimension(data.dim)
        if isinstance(wind, ValueNetwork):
            wind = NetworkControl(wind, flow, reward)
        elif not isinstance(wind, Control | None):
            wind = UserControl(wind, model_units)
        self._model = Model(data, reward, flow, wind)

    @classmethod
    @reset_torch_modes()
    def from_pretrained(
        cls, source: hub.Source = None, *, reward: RewardFunction | None = None, **options: Any
    ) -> Pipeline:
        """Load a directory or a Hub repo; by default $SMALLFM_MODEL, or else the bundled model.

        "fashion" is the bundled image model. `reward` supplies a function that was not saved.
        The options are `revision`, `token`, `cache_dir` and `local_files_only`.
        """
        snapshot = hub.locate(source, **options)
        model = load_model(snapshot, network_types=NETWORK_TYPES)
        if reward is not None:
            if not isinstance(model.reward, UnsavedReward):
                raise SmallFMError(f"{model.name} holds its own reward, and takes no other.")
            restored = model.reward.attach_function(UserReward(reward, model.data), model.data.dim)
            control = model.control.replace_reward(restored) if model.control else None
            model = replace(model, reward=restored, control=control)
        pipe = cls.from_model(model)
        pipe._directory = snapshot.directory
        return pipe

    @classmethod
    @reset_torch_modes()
    def from_flow(
        cls, flow: Flow, points: Any, reward: RewardFunction, labels: Any = None
    ) -> Pipeline:
        """A flow (x, t, label) that was trained elsewhere, from N(0, I) to `points` (n, d).

        Everything is in the points' own units. The flow gets a float t, and a label's index in
        `classes` or None.
        """
        data = create_origin_centred_dataset(points, labels)
        user_flow = UserFlow(flow, data.units)
        user_reward = CallableReward(UserReward(reward, data), data)
        noise_scale = 1 / data.units.scale[0]
        model = Model(data, user_reward, user_flow, name="your flow", noise_scale=noise_scale)
        user_flow(model.sample_noise(2, 0), 0.5, data.all_labels[0])  # to report a fault early
        return cls.from_model(model)

    @property
    def classes(self) -> list[str]:
        """The class names, in label order."""
        return list(self._model.data.classes)

    @property
    def lam_range(self) -> tuple[float, float]:
        """The smallest and the largest λ that the control supports."""
        return self.model.lam_range

    def __repr__(self) -> str:
        name, control = self._model.name, self._model.describe_control()
        return f"<Pipeline of {name}: {len(self.classes)} classes, {control}>"

    def to(self, device: str | torch.device) -> Pipeline:
        """Move this pipeline, and no other, to a device where `sample` then runs. Returns it."""
        self._device = validate_device(device)
        self._model = copy_to_device(self._model, self._device)
        return self

    def save_pretrained(self, folder: str | Path) -> None:
        """Write the model directory, replacing any smallfm model there. Other files stay."""
        save_model(self.model, Path(folder).expanduser(), self._directory)

    def sample(
        self,
        n: int | None = None,
        label: Label = None,
        lam: float | None = None,
        seed: int = 0,
        *,
        x0: Any = None,
        steps: int | None = None,
        path: bool = True,
        wind: ControlFunction | None = None,
        **steering: Any,
    ) -> Run:
        """Integrate ẋ = v + u from t = 0 to 1 for n points of noise. `lam=None` is no control.

        The noise is 512 points by default, or your own `x0` (n, d), such as a run's `path[0]`.
        `wind` is your own control u(x, t, label, lam), in the data's units. The other keywords are
        `alpha`, `stage`, `guidance` and `rescale`. The run is refined until it has converged,
        unless `steps` fixes the number of evaluations.
        """
        if wind is not None and lam is None:
            raise SmallFMError("The argument wind needs a lam: lam=None means no control.")
        model = self.model if wind is None else self.model.with_user_control(wind)
        return sample_model(
            model,
            n,
            label,
            lam,
            seed,
            x0=x0,
            steps=steps,
            path=path,
            device=self._device,
            **steering,
        )

    @reset_torch_modes()
    def show(self, **scene: Any) -> Any:
        """The player, for a notebook. The keywords are the fields of `smallfm.render.Scene`."""
        return show_player(self.model, scene)

    def velocity(self, x: Tensor, t: Time, label: Label = None) -> Tensor:
        """The conditional flow v at points (n, d) and a time (a float or (n,)), as (n, d)."""
        flow = create_dynamics(self.model.sampled_model, Steering(label)).flow
        return self._model.data.units.vector_to_data(self._evaluate_field(flow, x, t))

    def wind(self, x: Tensor, t: Time, label: Label = None, lam: float | None = None) -> Tensor:
        """The control u = −∇V/λ that is added to `velocity`, (n, d). ∇ is in model coordinates."""
        control = create_dynamics(self.model, Steering(label, lam), seed=None).control
        u = self._evaluate_field(control or (lambda x, _: 0 * x), x, t)
        return self._model.data.units.vector_to_data(u)

    def value(self, x: Tensor, t: Time, label: Label, lam: float) -> Tensor:
        """The cost-to-go V = min over u of λ/2 ∫|u|² dt − r(x₁), from x at time t; (n,)."""
        index = self._model.data.resolve_label(label)
        return self._evaluate_field(partial(self.model.compute_value, label=index, lam=lam), x, t)

    def reward(self, x: Tensor) -> Tensor:
        """r at points (n, d), as (n,)."""
        return self._evaluate_field(lambda x, _: self._model.reward(x), x, 1.0)

    def with_wind(self, wind: ControlFunction) -> Pipeline:
        """This pipeline with your own control, in the data's units. It may use autograd."""
        return self._create_derived(self._model.with_user_control(wind))

    def with_flow(self, tuned: Flow) -> Pipeline:
        """This pipeline with a fine-tuned velocity (x, t, label), in the data's units.

        Its difference from this pipeline's flow counts as control energy.
        """
        self._model.get_flow("conditional")
        tuned_flow = UserFlow(tuned, self._model.data.units)
        model = replace(self._model.replace_control(None), tuned_flow=tuned_flow)
        return self._create_derived(model)

    def with_rival(self, name: str, strength: float | None = None) -> Pipeline:
        """This pipeline with a training-free baseline: reward-gradient, denoised or look-ahead."""
        control = GuidanceControl(name, self.model.sampled_model.problem, strength)
        return self._create_derived(self._model.replace_control(control))

    def _create_derived(self, model: Model) -> Pipeline:
        return Pipeline.from_model(model).to(self._device)

    @torch.autocast("cpu", enabled=False)
    def _evaluate_field(self, field: Callable[[Tensor, Any], Tensor], x: Any, t: Any) -> Tensor:
        """A field of model coordinates, at points in the data's units, in chunks."""
        units = self._model.data.units
        x = units.to_model(units.validate_points(x))
        t, chunks = _validate_time(t, x), x.split(CHUNK_SIZE)
        times = t.expand(len(x)).split(CHUNK_SIZE) if isinstance(t, Tensor) else [t] * len(chunks)
        return torch.cat(list(map(field, chunks, times, strict=True)))


def _validate_time(t: Any, x: Tensor) -> Time:
    """`t` clamped to [0, 1], as a float or as a tensor of x's kind."""
    if not isinstance(t, Sized) or isinstance(t, str):
        return min(max(validate_float("t", t, -MAX_SHARED_TIME, MAX_SHARED_TIME), 0.0), 1.0)
    times = torch.as_tensor(t, dtype=x.dtype, device=x.device).flatten()
    is_shared = len(times) == 1 or (times == times[:1]).all()
    max_distance = MAX_SHARED_TIME if is_shared else 0.5 + MAX_TIME_OVERSHOOT
    if len(times) not in (1, len(x)) or not ((times - 0.5).abs() <= max_distance).all():
        raise SmallFMError(
            f"t must be one time from 0 to 1, or one for each of {len(x)} points, not"
            f" {format_value(t)}."
        )
    return times.clamp(0, 1)
