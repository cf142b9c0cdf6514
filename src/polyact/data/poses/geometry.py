"""Plain facts about arrays of poses."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def present[Array: Any](poses: Array) -> Array:  # NumPy's or torch's
    """Whether each body (..., J, C) is there. Many tools fill an absent person with zeros rather than NaN."""
    found: Any = (abs(poses) > 0).reshape(*poses.shape[:-2], -1).any(-1)
    return found


def vertical_axis(clips: Iterable[np.ndarray]) -> int:
    """Tools disagree on whether y or z is up. Bodies are mostly upright, so it is the one they are longest along."""
    extents = []
    for clip in clips:
        extent = np.fmax.reduce(clip, 2) - np.fmin.reduce(clip, 2)  # (T, M, C)
        extents.append(np.nansum(extent, (0, 1)) / max(np.nansum(extent), 1e-12))
    mean = np.mean(extents, 0)
    return 2 if len(mean) == 3 and mean[2] > mean[1] else 1
