"""The base class of the saved networks: config, fingerprint and strict serialization."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from smallfm import hub
from smallfm.core.errors import SmallFMError
from smallfm.core.validation import validate_int
from smallfm.data.dataset import MAX_CLASSES
from smallfm.networks.perceptron import Architecture, Width


@dataclass(frozen=True)
class NetworkConfig:
    """`trained_for` holds fingerprints of the flow and reward, if the network depends on them."""

    dim: Width = 2
    classes: Annotated[int, Field(ge=0, le=MAX_CLASSES)] = 0
    shape: Architecture = Architecture()
    trained_for: dict[str, str] = field(default_factory=dict)


class Network(nn.Module):
    """A module in model coordinates, with a `config` and a training `history`."""

    config_type: ClassVar[type[NetworkConfig]] = NetworkConfig
    default_stage: ClassVar[str]

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config
        self.history: dict[str, Any] = {}

    @property
    def stage(self) -> str:
        """The name of this network's subdirectory in a model directory."""
        return self.default_stage

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Load the network from its own subdirectory."""
        if not hub.has_network(directory):
            raise SmallFMError(
                f"{directory.parent} has no {directory.name} network: it is not trained."
            )
        config = hub.read_config(directory / hub.CONFIG, cls.config_type)
        network = load_module(directory / hub.WEIGHTS, lambda: cls(config))
        network.history = hub.read_json(directory / hub.HISTORY)
        return network.eval()

    def write(self, directory: Path) -> None:
        """Write the config, weights and history to the network's own subdirectory."""
        directory.mkdir(exist_ok=True)
        hub.write_config(directory / hub.CONFIG, self.config)
        hub.write_tensors(directory / hub.WEIGHTS, self.state_dict())
        hub.write_json(directory / hub.HISTORY, self.history)

    def compute_fingerprint(self) -> str:
        """Hash the weights, activation and damping. `trained_for` stores this, so it is fixed."""
        shape = self.config.shape
        digest = hashlib.sha256(f"{shape.activation} {shape.fade:g}".encode())
        for _, value in sorted(self.state_dict().items()):
            digest.update(value.cpu().float().numpy().tobytes())
        return digest.hexdigest()[:16]

    def get_content_hash(self) -> str | None:
        """Return a cache key, or None if a user's subclass, hook or `forward` may alter outputs."""
        is_customized = not type(self).__module__.startswith("smallfm.") or any(
            module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module)
            for module in self.modules()
        )
        return None if is_customized else self.compute_fingerprint()

    def get_label_index(self, label: int | Tensor | None) -> Any:
        """Return the embedding index of `label`. The null label, None, follows the classes."""
        if label is None:
            return self.config.classes
        if isinstance(label, Tensor) and label.dim():
            return label
        return validate_int("label", label, 0, self.config.classes)


def load_module[Module: nn.Module](path: Path, build: Callable[[], Module]) -> Module:
    """Return `build()` with exactly the weights in `path`, without allocating initial weights."""
    weights = hub.read_tensors(path)
    with torch.device("meta"), _SkipRandomInit():
        module = build()
    expected = {(name, value.shape, True) for name, value in module.state_dict().items()}
    actual = {(name, value.shape, value.is_floating_point()) for name, value in weights.items()}
    if mismatches := [name for name, *_ in expected ^ actual]:
        raise SmallFMError(
            f"The config in {path.parent} does not fit its weights: they disagree on"
            f" {min(mismatches)}."
        )
    module.load_state_dict(weights, assign=True)
    return module


class _SkipRandomInit(TorchFunctionMode):
    """Skips random initializers, which on the meta device take a second to import a compiler."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__.endswith(("uniform_", "normal_")):
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})
