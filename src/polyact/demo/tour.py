"""The demo: make data, train both models, and suggest what to try next."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from polyact import terminal
from polyact.demo.cameras import CAMERAS
from polyact.demo.dataset import RECORDING, write_dataset
from polyact.errors import PolyactError
from polyact.inference.detection.timeline import Timeline
from polyact.inference.loading import load
from polyact.paths import PathLike
from polyact.training.train import Run, train

SUBJECTS, REPEATS = 12, 2
SKELETON_SETTINGS = {"train.steps": 200, "input.frames": 16}
VIDEO_SETTINGS = {"train.steps": 400, "input.frames": 12}
TIMELINE_SETTINGS = {"train.steps": 300}
NOTICE = "This folder is the polyact demo. Its people, motion and pictures are synthetic.\n"


@dataclass(frozen=True)
class Demo:
    folder: Path
    skeleton: Run
    video: Run
    continuous: Run
    timeline: Timeline
    """What `continuous` finds in a recording that it has not seen."""

    @property
    def next_steps(self) -> list[str]:
        """Commands to try on the demo's own files."""
        data, take = self.folder / "data", f"s{SUBJECTS:02}_squat_1"
        clip = data / "skeletons" / f"{take}_front.npz"
        commands: list[list[PathLike]] = [
            ["predict", self.skeleton, clip],
            ["predict", self.video, *(data / "video" / f"{take}_{camera}.mp4" for camera in CAMERAS), "--views"],
            ["detect", self.continuous, data / RECORDING, "--video", self.folder / "recording.mp4"],
            ["explain", self.skeleton, clip, "--out", self.folder / "explanation"],
            ["inspect", data / "video"],
        ]
        quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
        return [quoted(["polyact", *(os.fspath(part) for part in command)]) for command in commands]


def run_demo(out: PathLike = "polyact-demo", *, device: str | None = None) -> Demo:
    """Train both models on synthetic motion seen by three cameras, and a timeline model. Score them on new people."""
    folder = Path(out)
    data, notice = folder / "data", folder / "data" / "SYNTHETIC.txt"
    if not notice.exists() and data.exists() and any(data.iterdir()):
        raise PolyactError(f"{data} holds files that are not the demo's. Choose another --out.")
    if not all((data / part / "manifest.csv").exists() for part in ("video", "sessions")):
        terminal.say(f"Making synthetic motion of {SUBJECTS} people, seen by three cameras, in {data}.")
        data.mkdir(parents=True, exist_ok=True)
        notice.write_text(NOTICE, encoding="utf-8")
        write_dataset(data, subjects=SUBJECTS, repeats=REPEATS)
    skeleton = train(data / "skeletons", folder / "skeleton", recipe="quick", device=device, settings=SKELETON_SETTINGS)
    video = train(data / "video", folder / "video", recipe="quick", device=device, settings=VIDEO_SETTINGS)
    continuous = train(
        data / "sessions", folder / "timeline", recipe="quick", device=device, settings=TIMELINE_SETTINGS
    )
    timeline = load(continuous, device=device).detect(data / RECORDING)
    assert isinstance(timeline, Timeline)
    timeline.to_picture(folder / "timeline.png")
    return Demo(folder, skeleton, video, continuous, timeline)
