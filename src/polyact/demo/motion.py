"""Synthetic people who perform actions: joint angles over time, then forward kinematics."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from polyact.data.layouts import load_layout

LAYOUT = load_layout("kinect20")
FPS = 15

# The rest pose in metres, in the layout's order: each joint's place relative to the one that it hangs from.
# x is the person's left, y is up and z is ahead.
_TRUNK = [(0, 0.95, 0), (0, 0.2, 0), (0, 0.3, 0), (0, 0.22, 0)]
_ARM = [(0.19, -0.03, 0), (0, -0.29, 0), (0, -0.25, 0), (0, -0.08, 0)]
_LEG = [(0.1, -0.06, 0), (0, -0.42, 0), (0, -0.42, 0), (0, -0.04, 0.13)]
_RIGHT = (-1, 1, 1)
REST = np.concatenate([_TRUNK, _ARM, np.multiply(_ARM, _RIGHT), _LEG, np.multiply(_LEG, _RIGHT)])
HANGS_FROM = (0, 0, 1, 2, 2, 4, 5, 6, 2, 8, 9, 10, 0, 12, 13, 14, 0, 16, 17, 18)
HEAD, FEET = 3, [15, 19]

# A hinge is a joint and an axis. "Lead" is the side that the person favours, built on the left and mirrored later.
HINGES = {
    "bend": (1, (1, 0, 0)),
    "twist": (1, (0, 1, 0)),
    "lead_reach": (4, (-1, 0, 0)),
    "lead_raise": (4, (0, 0, 1)),
    "lead_elbow": (5, (-1, 0, 0)),
    "other_reach": (8, (-1, 0, 0)),
    "other_raise": (8, (0, 0, -1)),
    "other_elbow": (9, (-1, 0, 0)),
    "lead_hip": (12, (-1, 0, 0)),
    "lead_knee": (13, (1, 0, 0)),
    "other_hip": (16, (-1, 0, 0)),
    "other_knee": (17, (1, 0, 0)),
}

# Degrees for each hinge: (held through the action, swung to and fro during it). Several pairs are alike on purpose.
Moves = dict[str, tuple[float, float]]
_CROUCH: Moves = {"lead_hip": (70, 0), "other_hip": (70, 0), "lead_knee": (95, 0), "other_knee": (95, 0)}
ACTIONS: dict[str, Moves] = {
    "drink": {"lead_reach": (55, 0), "lead_raise": (15, 0), "lead_elbow": (120, 6)},
    "kick": {"lead_hip": (55, 25), "lead_knee": (35, -30), "other_reach": (25, 0), "bend": (-10, 0)},
    "march": {"lead_hip": (25, 35), "other_hip": (25, -35), "lead_knee": (40, 40), "other_knee": (40, -40)},
    "pick up": {"bend": (65, 0), "lead_reach": (60, 0), **dict.fromkeys(_CROUCH, (35, 0))},
    "squat": {"bend": (25, 0), "lead_reach": (45, 0), "other_reach": (45, 0), **_CROUCH},
    "wave": {"lead_reach": (35, 0), "lead_raise": (85, 28), "lead_elbow": (75, 15)},
}


@dataclass(frozen=True)
class Person:
    bones: np.ndarray
    tempo: float
    vigour: float
    posture: np.ndarray
    left_handed: bool

    @classmethod
    def random(cls, rng: np.random.Generator) -> Person:
        return cls(
            bones=REST * rng.uniform(0.85, 1.1) * rng.uniform(0.92, 1.08, (len(REST), 1)),
            tempo=rng.uniform(0.8, 1.25),
            vigour=rng.uniform(0.7, 1.15),
            posture=rng.normal(0, 6, len(HINGES)),
            left_handed=rng.random() < 0.3,
        )


def perform(person: Person, action: str | None, rng: np.random.Generator) -> np.ndarray:
    """Joint positions (T, J, 3) of one performance, or of standing about if `action` is None."""
    frames = round(FPS * rng.uniform(1.6, 2.4) / person.tempo)
    time = np.linspace(0, 1, frames)[:, None]
    onset, release = rng.uniform(0, 0.2), rng.uniform(0.8, 1)
    effort = np.sin(np.pi / 2 * np.clip(np.minimum(time - onset, release - time) / 0.25, 0, 1)) ** 2
    swing = np.sin(2 * np.pi * (rng.uniform(1.5, 3) * time + rng.random()))

    def degrees(name: str | None) -> np.ndarray:
        held, swung = np.array([ACTIONS.get(name or "", {}).get(hinge, (0, 0)) for hinge in HINGES]).T
        return effort * (held + swung * swing) * rng.uniform(0.7, 1.2, len(HINGES))

    # Each performance has some fidgeting, and a trace of another action that now and then nearly equals its own.
    angles = person.vigour * degrees(action) + person.posture
    if action is not None:
        angles += 0.95 * rng.random() ** 2 * degrees(rng.choice(list(ACTIONS)))
    angles += np.sin(np.pi * time * rng.integers(1, 4, len(HINGES))) * rng.normal(0, 6, len(HINGES))
    joints = _pose(person.bones, np.radians(angles))
    return joints if person.left_handed else joints[:, list(LAYOUT.mirror or ())] * _RIGHT


def _pose(bones: np.ndarray, angles: np.ndarray) -> np.ndarray:
    turns = [Rotation.identity(len(angles))] * len(bones)
    for angle, (joint, axis) in zip(angles.T, HINGES.values(), strict=True):
        turns[joint] = turns[joint] * Rotation.from_rotvec(np.outer(angle, axis))
    joints = np.zeros((len(angles), len(bones), 3))
    for joint, parent in list(enumerate(HANGS_FROM))[1:]:
        joints[:, joint] = joints[:, parent] + turns[parent].apply(bones[joint])
        turns[joint] = turns[parent] * turns[joint]
    joints[..., 1] -= joints[:, FEET, 1].min(1, keepdims=True)
    return joints
