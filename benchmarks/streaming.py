"""Measure `detect` on long generated recordings, in fresh processes.

    python benchmarks/streaming.py memory [--hours 1 10]
    python benchmarks/streaming.py skeleton [--minutes 10] [--clips 1.5 7.5]
    python benchmarks/streaming.py cameras [--seconds 20] [--clips 1.5 4] [--timeline] [--fixed]

The models are the `quick` networks after two steps, since weights do not change the work. `--clips` are the shortest
and longest training clips in seconds, which set the windows. The recordings never rest, so no window is skipped.
`--timeline` trains on intervals, as from labelled recordings, and `--fixed` holds the cameras still.
`memory` narrows the network, whose share of memory is fixed, so that ten hours take minutes. It needs a Unix.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

FPS, JOINTS, CAMERAS = 30, 25, ("a", "b", "c")

DETECT = """
import json, resource, sys, time, polyact
recognizer = polyact.load(sys.argv[1], device="cpu")
began = time.perf_counter()
timeline = recognizer.detect(sys.argv[2:], views=True, fps=30, threshold=0)
seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
megabytes = peak / 2 ** (20 if sys.platform == "darwin" else 10)
print(json.dumps(dict(seconds=seconds, length=timeline.end, events=len(timeline), megabytes=megabytes)))
"""

PUSH = """
import json, sys, time, av, numpy, polyact
files = sys.argv[2:]
stream = polyact.load(sys.argv[1], device="cpu").stream(cameras=len(files), fps=30, threshold=0)
def frames(file):
    if file.endswith(".npy"):
        return numpy.load(file)[:, None]
    return (frame.to_ndarray(format="rgb24") for frame in av.open(file).decode(video=0))
began, events = time.perf_counter(), 0
for together in zip(*map(frames, files)):
    events += sum(len(stream.push(frame, camera=camera)) for camera, frame in enumerate(together))
events += len(stream.close())
print(json.dumps(dict(seconds=time.perf_counter() - began, length=stream.end, events=events)))
"""


def poses(seconds: float, rng: np.random.Generator) -> np.ndarray:
    times = np.arange(round(seconds * FPS))[:, None, None] / FPS
    rest = np.random.default_rng(0).normal(0, [0.2, 0.6, 0.1], (JOINTS, 3))
    return (rest + 0.2 * np.sin(6 * times + rng.uniform(0, 6, (JOINTS, 3)))).astype(np.float32)


def write_poses(path: Path, minutes: int, rng: np.random.Generator) -> Path:
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (minutes * 60 * FPS, JOINTS, 3)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(minutes):
            file.write(poses(60, rng).tobytes())
    return path


def pictures(seconds: float, height: int, rng: np.random.Generator, fixed: bool) -> Iterator[np.ndarray]:
    """A textured scene that pans, so that the codec has work to do; if `fixed`, only a part of a person's size does."""
    width, block = height * 16 // 9, height // 90
    scene = rng.integers(0, 256, (9, 32, 3)).repeat(10, 0).repeat(10, 1) * 0.8 + rng.integers(0, 50, (90, 320, 3))
    scene = scene.astype(np.uint8).repeat(block, 0).repeat(block, 1)
    for frame in range(round(seconds * FPS)):
        left = frame * block % width
        picture, middle = scene[:, left : left + width], np.s_[height // 5 : -height // 10, width // 3 : width // 2]
        if fixed:
            picture, moving = scene[:, :width].copy(), picture[middle]
            picture[middle] = moving
        yield np.ascontiguousarray(picture)


def write_video(path: Path, seconds: float, height: int, rng: np.random.Generator, fixed: bool = False) -> Path:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, {"preset": "veryfast"}, width=height * 16 // 9, height=height)
        for picture in pictures(seconds, height, rng, fixed):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return path


def train(folder: Path, kind: str, clips: list[float], *settings: str, timeline: bool = False) -> Path:
    """Three classes, from the shortest length to the longest."""
    rng, rows = np.random.default_rng(0), ["path,label,take,camera,split,start,end"]
    for label, seconds in enumerate(np.geomspace(*clips, 3)):
        for camera in CAMERAS:
            path = folder / f"{label}{camera}.{'mp4' if kind == 'video' else 'npz'}"
            if kind == "video":
                write_video(path, seconds + 4 * timeline, 90, rng)
            else:
                np.savez(path, keypoints=poses(seconds, rng), fps=FPS, layout="ntu25")
            rows.append(f"{path.name},{label},{label},{camera},train,{f'2,{2 + seconds}' if timeline else ','}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    changes = [part for setting in ("train.steps=2", *settings) for part in ("--set", setting)]
    command = ["train", folder / "manifest.csv", "--out", folder / "run", "--recipe", "quick", *changes]
    subprocess.run([sys.executable, "-m", "polyact", *command], check=True, stdout=subprocess.DEVNULL)
    return folder / "run"


def measure(title: str, program: str, *arguments: Path) -> None:
    result = json.loads(
        subprocess.run([sys.executable, "-c", program, *arguments], check=True, stdout=subprocess.PIPE).stdout
    )
    memory = f", peak {result['megabytes']:.0f} MiB" if "megabytes" in result else ""
    print(
        f"{title}: {result['length']:.0f} s in {result['seconds']:.1f} s, "
        f"{result['length'] / result['seconds']:.1f}x real time, {result['events']} events{memory}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["memory", "skeleton", "cameras"])
    parser.add_argument("--hours", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--seconds", type=int, default=20)
    parser.add_argument("--clips", type=float, nargs=2)
    parser.add_argument("--timeline", action="store_true")
    parser.add_argument("--fixed", action="store_true")
    options, rng = parser.parse_args(), np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if options.what == "memory":
            model = train(folder, "skeleton", options.clips or [1.5, 7.5], "network.widths=[4]", "input.frames=4")
            for hours in options.hours:
                measure(f"{hours} h", DETECT, model, write_poses(folder / "long.npy", 60 * hours, rng))
            return
        if options.what == "skeleton":
            model = train(folder, "skeleton", options.clips or [1.5, 7.5])
            files = [write_poses(folder / "long.npy", options.minutes, rng)]
        else:
            model = train(folder, "video", options.clips or [1.5, 4], timeline=options.timeline)
            files = [write_video(folder / "long.mp4", options.seconds, 720, rng, options.fixed)] * len(CAMERAS)
        measure("detect", DETECT, model, *files)
        measure("push, a frame at a time", PUSH, model, *files)


if __name__ == "__main__":
    main()
