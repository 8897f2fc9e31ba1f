"""Sample spaces: what a point in model coordinates represents, and what can be computed on it."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from smallfm.core.errors import SmallFMError
from smallfm.data.units import Units


@dataclass(frozen=True, eq=False)
class Space:
    """The capabilities of a sample space, with the defaults for plain vectors."""

    units: Units

    supports_grid: ClassVar[bool] = False
    """Whether functions can be tabulated: the HJB solver, table rewards and value maps."""
    needs_projection: ClassVar[bool] = True
    """Whether figures must project points onto a plane."""
    supports_nearest_neighbours: ClassVar[bool] = True
    """Whether the distance to the nearest row measures a sample's quality."""
    has_images: ClassVar[bool] = False
    default_method: ClassVar[str] = "rollout"
    """The method that trains the value network when none is given."""
    sample_noun: ClassVar[str] = "points"

    @property
    def dim(self) -> int:
        return len(self.units.centre)

    @property
    def is_high_dimensional(self) -> bool:
        return self.dim > 2

    @property
    def networks(self) -> dict[str, Any]:
        """The networks that define the space, by the name of their subdirectory in a model."""
        return {}

    def to_reward_input(self, x: Tensor) -> Tensor:
        """Convert x (n, d) in model coordinates to the argument of a user's reward."""
        return self.units.to_data(x)

    def decode_images(self, x: Tensor) -> Tensor:
        """Decode x (n, d) to images (n, channels, h, w) with values from 0 to 1."""
        raise SmallFMError("This model generates points, and has no images.")

    def validate_supports_grid(self, feature: str, key: str | None = None) -> None:
        if not self.supports_grid:
            raise SmallFMError(f"{feature} requires 2-D points, but the data is {self.dim}-D.", key)

    def validate_has_images(self, feature: str, key: str | None = None) -> None:
        if not self.has_images:
            raise SmallFMError(
                f"{feature} requires images, but this model generates points, and has no images.",
                key,
            )


class VectorSpace(Space):
    """Points of any dimension other than 2."""


class PlaneSpace(Space):
    """2-D points."""

    supports_grid = True
    needs_projection = False
    default_method = "grid"


@dataclass(frozen=True, eq=False)
class ImageSpace(Space):
    """The latents of an autoencoder. `decoder` is a network that maps them to images."""

    decoder: Any

    supports_nearest_neighbours = False
    has_images = True
    sample_noun = "images"

    @property
    def networks(self) -> dict[str, Any]:
        return {"decoder": self.decoder}

    def to_reward_input(self, x: Tensor) -> Tensor:
        # The sigmoid's backward pass reads its output, which a reward may modify in place.
        return self.decode_images(x).clone()

    def decode_images(self, x: Tensor) -> Tensor:
        return self.decoder(x)


def create_space(units: Units, decoder: Any = None) -> Space:
    if decoder is not None:
        return ImageSpace(units, decoder)
    return PlaneSpace(units) if len(units.centre) == 2 else VectorSpace(units)
