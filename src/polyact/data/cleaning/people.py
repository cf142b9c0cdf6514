"""Whose action a clip shows, and how many people a model should read."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from polyact.data.footage import Footage, NobodyError
from polyact.data.names import some
from polyact.data.poses.recording import Recording
from polyact.data.records import Clip, Problem
from polyact.errors import PolyactError
from polyact.grouping import grouped

LEFT_OUT = "people-left-out"
IN_VIEW = 0.25  # the share of a clip's frames in which a person must be, to count
ACTIVE = 0.06  # in body radii: the motion at which a person counts as half active
TRAVELLING = 0.5  # the same for the motion of the whole body
PASSING = 0.5  # what somebody who crosses the scene loses to somebody who acts in one place
TINY = 1e-20  # a floor, since ONNX's optimiser drops the addition of so small a number
NEARNESS = 2  # the power of the apparent size


def prominence[Array: Any](poses: Array, xp: Any = np) -> Array:
    """How likely each person (..., M) in poses (..., T, M, J, C) is the one that the clip is about; -1 for nobody.

    That is who is in view the longest, looks largest, moves at all, and is not just passing. `xp` is numpy or torch.
    """
    seen = xp.where(xp.isnan(poses), xp.zeros_like(poses), xp.ones_like(poses))
    points = xp.where(seen > 0, poses, xp.zeros_like(poses))

    def mean(values: Any, weights: Any, axes: tuple[int, ...]) -> Any:
        return (values * weights).sum(axes) / weights.sum(axes).clip(min=TINY)

    def length(vectors: Any) -> Any:
        return xp.sqrt((vectors * vectors).sum(-1))

    known = seen[..., 0]
    centres = mean(points, seen, (-2,))
    radius = mean(length(points - centres[..., None, :]), known, (-3, -1))
    strayed = length(points - mean(points, seen, (-4,))[..., None, :, :, :])
    motion = mean(strayed * strayed, known, (-3, -1)) / (radius * radius).clip(min=TINY)
    weights = known.sum(-1)[..., None]
    away = length(centres - mean(centres, weights, (-3,))[..., None, :, :])
    travel = mean(away * away, weights[..., 0], (-2,)) / (radius * radius).clip(min=TINY)
    if poses.shape[-1] == 3:  # a sensor is at the origin, or the middle of its stage is
        radius = radius / (mean(length(centres)[..., None], known, (-3, -1)) + radius).clip(min=TINY)
    size = radius / radius.sum(-1)[..., None].clip(min=TINY)
    in_view = known.sum((-3, -1))
    score = in_view / in_view.sum(-1)[..., None].clip(min=TINY) * (size + 1e-3) ** NEARNESS
    score = score * (1 - PASSING * travel / (travel + TRAVELLING**2))
    return xp.where(in_view > 0, score * (1e-3 + motion / (motion + ACTIVE**2)), -xp.ones_like(score))


def head_count(poses: np.ndarray) -> int:
    """How many people stay in view together in poses (T, M, J, C)."""
    if poses.shape[1] == 1:
        return 1
    counts = np.count_nonzero(~np.isnan(poses[..., 0]).all(2), 1)
    counts = np.sort(counts[counts > 0])
    return int(counts[int((1 - IN_VIEW) * (len(counts) - 1))]) if len(counts) else 1


def usual_head_count(clips: Iterable[tuple[str, np.ndarray]]) -> int:
    """The most people that half of some class's clips show, from labels and poses. A stray visitor changes nothing."""
    counts = grouped(((label, head_count(poses)) for label, poses in clips), lambda pair: pair[0])
    return max((sorted(count for _, count in pairs)[len(pairs) // 2] for pairs in counts.values()), default=1)


def ids_of(footage: Footage) -> np.ndarray:
    """Who is in each slot of each frame (T, M), or -1."""
    slots = np.arange(footage.frames.shape[1]) if footage.tracks is None else footage.tracks
    return np.where(np.isnan(footage.frames[..., 0]).all(2), -1, slots)


def everybody(footage: Footage) -> list[int]:
    ids = ids_of(footage)
    return np.unique(ids[ids >= 0]).tolist()


def left_out(clips: Sequence[Footage], people: int, *, by_prominence: bool) -> list[Problem]:
    """A warning if the clips hold more than the `people` that a model reads."""
    counts = [int((ids_of(clip) >= 0).any(0).sum()) if clip.frames.shape[1] > people else 0 for clip in clips]
    if not (crowded := sum(count > people for count in counts)):
        return []
    if len(clips) > 1:
        share = f"{crowded / len(clips):.0%}"
        message = f"The model reads {people} of the people in a clip, so others are left out of {share} of the clips."
    else:
        message = f"{counts[0]} people are in view, and the model reads {people}, so the others are left out."
        if by_prominence and people == 1:
            ids = ids_of(clips[0])[:, prominence(clips[0].frames).argmax()]
            person = int(ids[ids >= 0][0])
            message += f" The most prominent is {clips[0].names.get(person, f'person {person}')}."
    return [Problem("warning", LEFT_OUT, f"{message} With --per-person, predict and detect answer for each.")]


def named_individual(clip: Clip, names: Mapping[int, str]) -> str | None:
    """The individual that a row labels: the one it states, or its subject if that is one of several names."""
    if clip.individual is not None or len(names) < 2 or clip.subject is None or clip.subject.isdigit():
        return clip.individual
    return clip.subject if clip.subject in names.values() else None


def find_individual(individual: str, recording: Recording) -> int:
    """The id of the person with this name, or else with this id."""
    wanted, names, tracks = individual.strip(), recording.names, recording.tracks
    ids = np.arange(recording.frames.shape[1]) if tracks is None else tracks
    named = ([person for person, name in names.items() if same(name) == same(wanted)] for same in (str, str.casefold))
    number = int(wanted) if wanted.isdecimal() and len(wanted) < 10 else None
    if (person := next((found[0] for found in named if len(found) == 1), number)) is not None:
        if (ids == person).any():
            return person
        if person in names or person in recording.aliases:
            return recording.aliases.get(person, person)
    choices = some(names.get(person, str(person)) for person in np.unique(ids[ids >= 0]).tolist())
    raise PolyactError(f"it has no individual '{individual}', only {choices}; correct the name")


def focus(footage: Footage, person: int, *, partners: bool = False) -> Footage:
    """This person alone, or in the first slot with the others after."""
    ids, name = ids_of(footage), footage.names.get(person, str(person))
    if not (own := ids == person).any():
        raise NobodyError(f"the individual '{name}' is in none of its frames; check the pose estimator's output")
    rows, slots, here = np.arange(len(ids))[:, None], own.argmax(1), own.any(1)
    columns = slots[:, None]
    if partners:
        others = np.flatnonzero(((ids >= 0) & ~own).any(0))
        columns = np.hstack([columns, np.broadcast_to(others, (len(ids), len(others)))])
    tracks = ids[rows, columns].astype(np.int32)
    tracks[tracks == person] = -1
    tracks[:, 0] = np.where(here, person, -1)
    frames = footage.frames[rows, columns]
    frames[tracks < 0] = np.nan
    return replace(footage, frames=frames, tracks=tracks, individual=name)
