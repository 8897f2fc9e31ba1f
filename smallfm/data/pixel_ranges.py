"""Select the black and white levels of images that are not stored as bytes."""

from typing import NamedTuple

import numpy as np

from smallfm.core.errors import SmallFMError

# Both are fractions of a range. Values beyond it by more than rounding may be overshoot from
# resampling or noise, or may belong to a wider range.
MAX_ROUNDING = 0.01
MAX_OVERSHOOT = 0.1
MIN_BYTE_WHITE = 32  # a set whose maximum is lower would be nearly black as bytes
# Sensors store 10 or 12 bits in 16. That is assumed only if the set nearly fills the range.
BIT_DEPTHS = (10, 12, 16)
MIN_FILLED_FRACTION = 0.9


class PixelRange(NamedTuple):
    """The stored values that become 0 and 255."""

    black: float
    white: float
    is_bit_depth: bool = False

    def convert_to_bytes(self, values: np.ndarray) -> np.ndarray:
        if self.is_bit_depth:
            # The top 8 bits, as Pillow reads 16-bit colour.
            return (values // ((self.white + 1) // 256)).astype(np.uint8)
        scaled = (values.astype(float) - self.black) * (255 / (self.white - self.black or 1))
        return scaled.round().clip(0, 255).astype(np.uint8)

    def __str__(self) -> str:
        return f"Read the pixel value {self.black:g} as black and {self.white:g} as white."


def select_pixel_range(low: float, high: float, is_integer: bool, source: str) -> PixelRange:
    """Select one range for a whole image set, whose values run from `low` to `high`.

    A range for each image would erase the differences in brightness between images.
    """
    if is_integer and low >= 0 and 256 < high < 2**16:
        bits = next(bits for bits in BIT_DEPTHS if high < 2**bits)
        if bits < 16 and high < MIN_FILLED_FRACTION * 2**bits:
            raise SmallFMError(
                f"The pixel values of {source} reach only {high:g}, so they may be dark 16-bit"
                " images, or 10- or 12-bit ones. Save them as uint8 from 0 to 255, or as floats"
                " from 0 to 1."
            )
        return PixelRange(0, 2**bits - 1, is_bit_depth=True)
    candidates = [PixelRange(0, 1), PixelRange(-1, 1)]
    if high > MIN_BYTE_WHITE:
        candidates.append(PixelRange(0, 255))
    for candidate in candidates:
        black, white = candidate.black, candidate.white
        excess = max(black - low, high - white) / (white - black)
        if excess > MAX_OVERSHOOT:
            continue
        # Values from -0.5 up may as well be centred or noisy values of a range of width 1.
        if excess > MAX_ROUNDING or (black < 0 and low > -0.5 - MAX_ROUNDING):
            raise SmallFMError(
                f"The pixel values of {source} run from {low:g} to {high:g}, so the values of"
                " black and white are ambiguous. Save them as uint8 from 0 to 255, or scale and"
                " clip them to the range from 0 to 1."
            )
        return candidate
    return PixelRange(low, high)
