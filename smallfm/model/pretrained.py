"""The public network classes, which can be loaded from and saved to a model directory alone."""

from pathlib import Path
from typing import Any, Self

from smallfm import hub
from smallfm.core.torch_modes import reset_torch_modes
from smallfm.model.storage import save_network
from smallfm.networks.base import Network
from smallfm.networks.flows import BaseFlowNetwork, ConditionalFlowNetwork
from smallfm.networks.value import ValueNetwork


class PretrainedMixin(Network):
    """Adds `from_pretrained` and `save_pretrained` to a network."""

    @classmethod
    @reset_torch_modes(grad=True)
    def from_pretrained(
        cls, source: hub.Source = None, *, subfolder: str | None = None, **options: Any
    ) -> Self:
        """Load this network alone from a directory, a Hub repo or the bundled model.

        The options are `revision`, `token`, `cache_dir` and `local_files_only`.
        """
        stage = subfolder or cls.default_stage
        return cls.read(hub.locate(source, stage, **options).directory / stage)

    def save_pretrained(self, folder: str | Path) -> None:
        """Write this network's subdirectory of the model directory `folder`, replacing any."""
        save_network(self, Path(folder).expanduser())


class BaseFlow(BaseFlowNetwork, PretrainedMixin):
    """The unconditional velocity field v(x, t), in model coordinates."""


class ConditionalFlow(ConditionalFlowNetwork, PretrainedMixin):
    """The class-conditional velocity field v(x, t, label), in model coordinates."""


class ValueNet(ValueNetwork, PretrainedMixin):
    """The value function V(x, t, label, λ). Calling it gives the control −∇V/λ."""


NETWORK_TYPES: dict[str, type[Network]] = {
    "base": BaseFlow,
    "conditional": ConditionalFlow,
    "value": ValueNet,
    "distilled": ConditionalFlow,
}
