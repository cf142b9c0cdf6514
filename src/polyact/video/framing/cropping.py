"""The crop around whatever moves in a clip."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from polyact.video.framing.steadying import camera_motion, ramp, steadied, steepness
from polyact.video.framing.zooming import Zoom

THUMBNAIL = 64  # the side of the pictures on which the camera and the actor are found
FAINT = 6.0  # grey levels; less is noise
STRAY = 0.01  # the share of the movement that may lie beyond each edge
MARGIN = 1.3
CLOSEST = 0.15  # the least side of a crop, as a share of the picture's
SLIMMEST = 0.6  # the least ratio of its sides


def frame(clips: Tensor, side: int, zoom: Zoom, scored: np.ndarray | slice = slice(None)) -> tuple[Tensor, Tensor]:
    """Clips (N, T, H, W, 3) uint8, steadied and cropped to (N, T, 3, side, side); and each `Footage.crop`.

    Only the `scored` pictures decide the crop, so that it is the same without the spare ones that training draws on.
    """
    whole = torch.tensor([0.0, 0.0, 1.0, 1.0]).expand(clips.shape[0], -1)
    small, _ = zoom(clips, whole, THUMBNAIL)
    shifts = camera_motion(small.mean(2))
    small, path = small[:, scored], shifts[:, scored]
    crops = _around(_movement(steadied(small, path, THUMBNAIL), path))
    # Only the part over which the crop wanders is read closely.
    extent = F.pad(crops[:, :2].abs() + crops[:, 2:], (0, 1), value=1)
    wander = (path.abs() * extent[:, None, :, None]).sum(2).amax(1)
    low, high = (
        (crops[:, :2] - crops[:, 2:] - wander).clamp(min=-1),
        (crops[:, :2] + crops[:, 2:] + wander).clamp(max=1),
    )
    near, shown = zoom(clips, torch.cat([high + low, high - low], 1) / 2, 4 * side // 3)
    return steadied(near, shifts, side, (shown, crops)), crops


def _movement(small: Tensor, shifts: Tensor) -> Tensor:
    """(N, H, W), from 0 where a pixel stays as it is to 1 where it clearly changes."""
    change = (small.amax(1) - small.amin(1)).amax(1)
    # Steadying is never exact, so edges flicker in proportion to their contrast.
    edges = steepness(small.mean(1)).amax(1)
    shaken = ramp(shifts.abs().amax((1, 2, 3)), 0, 0.01)[:, None, None]
    change = change - shaken * F.max_pool2d(edges[:, None], 3, 1, 1)[:, 0] / 2
    calm = F.avg_pool2d(change.clamp(min=0)[:, None], THUMBNAIL // 4).amin((2, 3))[..., None]
    floor = FAINT + 2 * calm + 0.1 * change.amax((1, 2), keepdim=True).clamp(min=0)
    return ramp(change, floor, 2 * floor)


def _around(movement: Tensor) -> Tensor:
    """The crops (N, 4). Where nothing moves it is the whole picture."""
    profiles = torch.stack([movement.sum(1), movement.sum(2)], 1) + 1e-4
    shares = profiles / profiles.sum(2, keepdim=True)
    ends = shares.cumsum(2)
    low, high = (2 * ramp(torch.tensor(cut), ends - shares, ends).mean(2) - 1 for cut in (STRAY, 1 - STRAY))
    reach = MARGIN * (high - low) / 2
    reach = torch.maximum(reach, SLIMMEST * reach.amax(1, keepdim=True)).clamp(CLOSEST, 1.0)
    centre = torch.minimum(torch.maximum((low + high) / 2, reach - 1), 1 - reach)
    return torch.cat([centre, reach], 1)
