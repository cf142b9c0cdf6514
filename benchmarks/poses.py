"""`polyact poses` beside MediaPipe's own Python solution: agreement, frames with a pose, and speed.

python benchmarks/poses.py VIDEOS --peer PYTHON

PYTHON is the interpreter of an environment with mediapipe==0.10.21, which cannot share one with polyact.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np


def peer(out: Path, videos: Sequence[str]) -> None:
    """Runs in MediaPipe's environment, with its defaults."""
    import cv2
    import mediapipe

    for video in videos:
        capture, frames = cv2.VideoCapture(video), []
        with mediapipe.solutions.pose.Pose() as solution:
            while (picture := capture.read()[1]) is not None:
                found = solution.process(cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)).pose_landmarks
                points = [(point.x, point.y) for point in found.landmark] if found else np.full((33, 2), np.nan)
                frames.append(np.multiply(points, picture.shape[1::-1]))
        np.save(out / f"{Path(video).stem}.npy", frames)


def timed(commands: Sequence[Sequence[object]], cache: Path) -> float:
    began, quiet = time.perf_counter(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    environment = os.environ | {"POLYACT_CACHE": str(cache)}
    running = [subprocess.Popen(list(map(str, command)), env=environment, **quiet) for command in commands]
    if any([process.wait() for process in running]):  # noqa: C419 (each must be waited for)
        raise SystemExit(f"{commands[0]} failed.")
    return time.perf_counter() - began


def main() -> None:
    import polyact

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("videos", type=Path)
    parser.add_argument("--peer", type=Path, required=True)
    options = parser.parse_args()
    videos, weights, cores = sorted(options.videos.glob("*.mp4")), polyact.pose_model(), os.process_cpu_count() or 1
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ours = [sys.executable, "-m", "polyact", "poses", *videos, "--pose-model", weights.detector.parent]
        theirs = [options.peer, __file__, "--as-peer", folder]
        seconds = {
            "polyact": timed([[*ours, "--out", folder / "ours"]], folder / "cache"),
            "MediaPipe": timed([[*theirs, *videos]], folder),
            f"MediaPipe in {cores} processes": timed([[*theirs, *videos[i::cores]] for i in range(cores)], folder),
        }
        total = 0
        for video in videos:
            reference = np.load(folder / f"{video.stem}.npy")
            poses = np.load(folder / "ours" / f"{video.stem}.npz")["keypoints"][: len(reference), ..., :2]
            found, wanted = ~np.isnan(poses[..., 0]).all((1, 2)), ~np.isnan(reference[:, 0, 0])
            both, total = found & wanted, total + len(reference)
            # MediaPipe follows one person, so it is compared with the nearest of ours.
            apart = np.median(np.linalg.norm(poses[both] - reference[both, None], axis=3), 2)
            error = np.median(np.nanmin(apart, 1) / np.ptp(reference[both], axis=1).max(1)) if both.any() else np.nan
            print(
                f"{video.name}: a pose in {found.sum()} frames (MediaPipe {wanted.sum()}); {error:.2%} of a body apart"
            )
    for contender, taken in seconds.items():
        print(f"{contender}: {total / taken:.0f} frames a second")


if __name__ == "__main__":
    peer(Path(sys.argv[2]), sys.argv[3:]) if sys.argv[1:2] == ["--as-peer"] else main()
