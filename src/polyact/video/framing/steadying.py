"""How a hand-held camera moved: Lucas and Kanade's registration, with weights that ignore the actor.

Coordinates run from -1 to 1 over the picture. Every decision is gradual, so that rounding changes none.
"""

from functools import cache, partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

BLUR = 0.8  # pixels
NOISE = 2.0  # grey levels; larger differences count ever less, as they are mostly the actor
TEXTURE = 3.0  # grey levels a pixel, above which more contrast gives no more weight
CELLS = 8  # along each side, each of which votes on whether the camera moved
RESTING = 1.5  # grey levels added to each cell's unrest, so that noise has no vote
CALMER = (1.5, 2.0)  # the factor by which a cell's unrest must change for it to vote
AGREEMENT = (0.12, 0.2)  # the share of cells by which those that steadying calms must outnumber those that it stirs
PAN = (0.6, 0.8)  # a camera that travels this far follows the actor, whom steadying would push out of the picture


def ramp(x: Tensor, low: float | Tensor, high: float | Tensor) -> Tensor:
    return ((x - low) / (high - low)).clamp(0, 1)


def camera_motion(grey: Tensor) -> Tensor:
    """For pictures (N, T, side, side), the affine shift (N, T, 3, 2) of the middle one's points in each.

    It is zero for a fixed camera, even where a shift would fit the actor.
    """
    side = grey.shape[2]
    coarse = _blurred(grey, side // 2)
    unrest, voters = _unrest(coarse), _voters(coarse)
    best = (ramp(unrest / RESTING, *CALMER) * voters).mean((1, 2, 3))  # the agreement if all unrest were calmed
    if not torch.compiler.is_exporting() and best.max() <= AGREEMENT[0]:
        return grey.new_zeros(*grey.shape[:2], 3, 2)
    rough, fine = _blurred(grey, side // 4), _blurred(grey, side)
    shifts = F.pad(_drift(rough)[:, :, None], (0, 0, 2, 0))
    for pictures, iterations in ((rough, 3), (coarse, 4), (fine, 2)):
        shifts = _refine(pictures, shifts, iterations)
    gain = unrest / _unrest(steadied(coarse[:, :, None], shifts, side // 2)[:, :, 0])
    agreement = ((ramp(gain, *CALMER) - ramp(1 / gain, *CALMER)) * voters).mean((1, 2, 3))
    travel = shifts[:, :, 2].abs().amax((1, 2))
    trust = ramp(agreement, *AGREEMENT) * (1 - ramp(travel, *PAN))
    return shifts * trust[:, None, None, None]


def points(side: int) -> Tensor:
    """The (x, y, 1) of a square picture's pixels, as (side * side, 3)."""
    return torch.from_numpy(_points(side))


@cache
def _points(side: int) -> np.ndarray:
    """NumPy's constants add no operations to an exported graph."""
    steps = (2 * np.arange(side) + 1) / side - 1
    return np.stack([np.tile(steps, side), steps.repeat(side), np.ones(side**2)], 1, dtype=np.float32)


def steadied(planes: Tensor, shifts: Tensor, side: int, boxes: tuple[Tensor, Tensor] | None = None) -> Tensor:
    """Pictures (N, T, C, H, W) as the middle one's camera saw them, at (side, side). That one fills in what they lack.

    `boxes`, each (N, 4), are the parts of the camera's picture that they show, and that the result is to show.
    """
    sample = partial(F.grid_sample, padding_mode="border", align_corners=False)
    fixed = not torch.compiler.is_exporting() and not shifts.any()  # one grid then serves all pictures
    if fixed and not boxes and planes.shape[3:] == (side, side):
        return planes
    maps = (shifts[:, :1] if fixed else shifts) + torch.eye(3, 2)
    if boxes:
        given, wanted = (box[:, None, None] for box in boxes)
        origin = wanted[..., :2] @ maps[:, :, :2] + maps[:, :, 2:] - given[..., :2]
        maps = torch.cat([wanted[..., 2:].mT * maps[:, :, :2], origin], 2) / given[..., 2:]
    grid = (maps.mT @ points(side).T).unflatten(3, (side, side))
    if fixed:
        return sample(planes.flatten(1, 2), grid[:, 0].permute(0, 2, 3, 1)).unflatten(1, planes.shape[1:3])
    seen = sample(planes.flatten(0, 1), grid.flatten(0, 1).permute(0, 2, 3, 1)).unflatten(0, (-1, planes.shape[1]))
    outside = ramp(grid.abs().amax(2, keepdim=True), 1, 1.01)
    return seen + (seen[:, planes.shape[1] // 2, None] - seen) * outside


def steepness(pictures: Tensor) -> Tensor:
    across, down = _slopes(pictures)
    return across.abs() + down.abs()


def _slopes(pictures: Tensor) -> tuple[Tensor, Tensor]:
    """Along x and y, in grey levels a pixel."""
    padded = F.pad(pictures, (1, 1, 1, 1), mode="replicate")
    return (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2, (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2


def _drift(grey: Tensor) -> Tensor:
    """A first guess (N, T, 2): the steps between neighbouring pictures, which are small, added up."""
    before, after, side = grey[:, :-1], grey[:, 1:], grey.shape[2]
    gradients = torch.stack(_slopes((before + after) / 2), 2).flatten(3)
    changes = (before - after).flatten(2)[:, :, None]
    weighted = gradients * _levelling(gradients.square().sum(2, keepdim=True) + changes.square())
    step = _solve(weighted @ gradients.mT, (weighted * changes).sum(3)) * 2 / side
    path = F.pad(step, (0, 0, 1, 0)).cumsum(1)
    return path - path[:, grey.shape[1] // 2, None]


def _refine(grey: Tensor, shifts: Tensor, iterations: int) -> Tensor:
    side, middle = grey.shape[2], grey[:, grey.shape[1] // 2, None]
    gradients = torch.stack(_slopes(middle), -1).flatten(1, 3) * side / 2
    effects = (points(side)[:, :, None] * gradients[:, :, None]).flatten(2)  # (N, pixels, 6)
    products = (effects[..., None] * effects[:, :, None]).flatten(2)
    contrast = steepness(middle).flatten(2)
    slack = contrast / 2  # a sharp edge that is half a pixel off is no outlier
    levelling = _levelling(contrast.square())
    for _ in range(iterations):
        errors = (middle - steadied(grey[:, :, None], shifts, side)[:, :, 0]).flatten(2)
        # Geman and McClure's weights, on a scale that shrinks as the pictures come to agree.
        scale = NOISE + errors.abs().mean(2, keepdim=True) + slack
        weights = levelling / (1 + (errors / scale).square()).square()
        step = _solve((weights @ products).unflatten(2, (6, 6)), (weights * errors) @ effects)
        shifts = shifts + step.unflatten(2, (3, 2))
    return shifts


def _levelling(contrasts: Tensor) -> Tensor:
    """Weights under which pixels count about alike, or a vivid actor would outweigh a pale room."""
    return TEXTURE**2 / (TEXTURE**2 + contrasts)


def _solve(matrix: Tensor, vector: Tensor) -> Tensor:
    """The damping holds a featureless picture still. ONNX has no solver, so export spells out Gauss and Jordan's."""
    identity = torch.eye(vector.shape[-1])
    damping = 1e-3 * (matrix * identity).sum((-2, -1), keepdim=True) / len(identity) + 1
    if not torch.compiler.is_exporting():
        return torch.linalg.solve(matrix + damping * identity, vector[..., None])[..., 0]
    rows = torch.cat([matrix + damping * identity, vector[..., None]], -1)
    for i in range(len(identity)):
        row = rows.narrow(-2, i, 1)
        pivot = row / row.narrow(-1, i, 1)
        own = torch.from_numpy(np.arange(len(identity))[:, None] == i)
        rows = torch.where(own, pivot, rows - rows.narrow(-1, i, 1) * pivot)
    return rows[..., -1]


def _blurred(grey: Tensor, side: int) -> Tensor:
    """At another size, and without the finest detail, whose slopes would be underestimated."""
    before, after = ((torch.arange(count) + 0.5) / count for count in (grey.shape[2], side))
    weights = (-(((after[:, None] - before) * side / BLUR) ** 2) / 2).softmax(1)
    return weights @ grey @ weights.T


def _unrest(grey: Tensor) -> Tensor:
    """(N, T, CELLS, CELLS): how much each cell differs from the middle picture's."""
    return F.avg_pool2d((grey - grey[:, grey.shape[1] // 2, None]).abs(), grey.shape[2] // CELLS) + RESTING


def _voters(grey: Tensor) -> Tensor:
    """(N, T, CELLS, CELLS): the cells that probably show scenery.

    They lie off the centre, and have texture in both pictures, which an actor on a plain background gives to only one.
    """
    texture = F.avg_pool2d(steepness(grey), grey.shape[2] // CELLS)
    both = torch.minimum(texture, texture[:, grey.shape[1] // 2, None])
    return ramp(both, 0.5, 1.5) * (points(CELLS)[:, :2].abs().amax(1) > 0.5).view(CELLS, CELLS)
