"""The turned squares in which the networks look at a picture.

A picture here is (H, W, 4) uint8: RGB and a spare byte, so that one 32-bit word holds a pixel.
"""

import math
from typing import NamedTuple

import numpy as np

MARGIN = 2.5  # a region's side, in radii of the circle around the body
COARSE = 2.0  # picture pixels to a crop's pixel, from which the nearest is within a quarter of a pixel of the place
EVEN_BYTES = np.uint32(0x00FF00FF)


class Region(NamedTuple):
    x: float
    y: float
    side: float
    angle: float = 0.0
    """Radians clockwise on the screen, from straight up to the top of the square."""

    @classmethod
    def around(cls, hips: np.ndarray, crown: np.ndarray) -> Region:
        """The region of a body, from the middle of its hips and the point of its circle that lies beyond the head."""
        x, y = hips.tolist()
        across, down = (crown - hips).tolist()
        return cls(x, y, MARGIN * math.hypot(across, down), math.atan2(across, -down))

    @property
    def turn(self) -> np.ndarray:
        """Row vectors along the square's axes, times this, lie along the picture's."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]])

    def to_picture(self, points: np.ndarray) -> np.ndarray:
        """The pixels (..., 2) of points that run from 0 to 1 across the square."""
        return (points - 0.5) @ (self.side * self.turn) + (self.x, self.y)

    def resembles(self, other: Region) -> bool:
        """Whether the network would see the same body in both."""
        near = math.hypot(self.x - other.x, self.y - other.y) + abs(self.side - other.side) / 2 < 0.1 * other.side
        return near and math.cos(self.angle - other.angle) > 0.95


def crop(picture: np.ndarray, region: Region, size: int, *, black_border: bool = False) -> np.ndarray:
    """The region as RGB (size, size, 3). Beyond the picture its edge is repeated, unless the border is black."""
    height, width, _ = picture.shape
    pixels = picture.view(np.uint32).reshape(-1)
    steps = ((np.arange(size) + 0.5) / size - 0.5) * region.side
    x, y = (
        np.add.outer((steps * down + centre - 0.5).astype(np.float32), (steps * across).astype(np.float32))
        for (across, down), centre in zip(region.turn.T, region[:2], strict=True)
    )
    outside = (x < -0.5) | (x > width - 0.5) | (y < -0.5) | (y > height - 0.5) if black_border else None
    # In 256ths of a pixel
    x, y = ((place.clip(0, length - 1) * 256).astype(np.int32) for place, length in ((x, width), (y, height)))
    if region.side >= COARSE * size and not black_border:
        words = pixels.take((y + 128 >> 8) * width + (x + 128 >> 8))
    else:
        corner, right, down = (y >> 8) * width + (x >> 8), (x & 255).view(np.uint32), (y & 255).view(np.uint32)
        upper, lower = (
            _blend(pixels.take(first, mode="clip"), pixels.take(first + 1, mode="clip"), right)
            for first in (corner, corner + width)
        )
        words = _blend(upper, lower, down)
    if outside is not None:
        words[outside] = 0
    colours = words.view(np.uint8).reshape(size, size, 4)
    return np.stack([colours[..., channel] for channel in range(3)], -1)  # far faster than copying rows of three


def _blend(first: np.ndarray, second: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Mix pixels, with `share` 256ths of the second. Alternate bytes leave each other room to be multiplied."""
    rest, half = 256 - share, np.uint32(0x00800080)
    even = (first & EVEN_BYTES) * rest + (second & EVEN_BYTES) * share + half
    odd = (first >> 8 & EVEN_BYTES) * rest + (second >> 8 & EVEN_BYTES) * share + half
    return even >> 8 & EVEN_BYTES | odd & ~EVEN_BYTES
