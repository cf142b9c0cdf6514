"""Time each command and its Python call, on generated data and on ten times as much. It needs a Unix.

    python -m benchmarks.commands [--only NAME...] [--sizes 1 10]

Each runs once, in a fresh process. The call's time leaves out starting Python and importing torch. The cache is empty
each time. Training is held to a few steps, so that all else shows.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import polyact
from polyact.data.csv_output import write_csv
from polyact.demo.dataset import write_dataset
from polyact.demo.motion import FPS, LAYOUT

SUBJECTS, STEPS = 4, 5
BRIEF, BRIEFLY = f"--set train.steps={STEPS}", f"settings={{'train.steps': {STEPS}}}"
# The command, and the call. They run in the data's folder.
JOBS = {
    "inspect poses": ("inspect skeletons", "inspect('skeletons')"),
    "inspect video": ("inspect video", "inspect('video')"),
    "inspect tools": (
        f"inspect dlc --labels bouts.csv --fps {FPS}",
        f"inspect('dlc', labels='bouts.csv', fps={FPS})",
    ),
    **{
        f"train {name}": (f"train {data} --out OUT {BRIEF}", f"train('{data}', 'OUT', {BRIEFLY})")
        for name, data in {"poses": "skeletons", "video": "video", "timeline": "sessions"}.items()
    },
    "crossval": (
        f"crossval skeletons --out OUT --folds 2 {BRIEF}",
        f"crossval('skeletons', 'OUT', folds=2, {BRIEFLY})",
    ),
    "compare": (f"compare skeletons --out OUT --seeds 2 {BRIEF}", f"compare('skeletons', 'OUT', seeds=2, {BRIEFLY})"),
    **{
        f"evaluate {name}": (f"evaluate {data}-run {data}", f"evaluate('{data}-run', '{data}')")
        for name, data in {"poses": "skeletons", "video": "video", "timeline": "sessions"}.items()
    },
    **{
        f"predict {name}": (
            f"predict {data}-run {data}/*.{suffix}",
            f"load('{data}-run').predict(glob('{data}/*.{suffix}'))",
        )
        for name, data, suffix in (("poses", "skeletons", "npz"), ("video", "video", "mp4"))
    },
    "detect timeline": ("detect sessions-run long.npz", "load('sessions-run').detect('long.npz')"),
    "detect windows": ("detect skeletons-run long.npz", "load('skeletons-run').detect('long.npz')"),
    "annotated video": (
        "detect sessions-run sessions/s01.npz --video OUT.mp4",
        "load('sessions-run').detect('sessions/s01.npz').to_video('OUT.mp4')",
    ),
    "explain": (
        "explain skeletons-run skeletons/s01_wave_1_front.npz --out OUT",
        "explain('skeletons-run', 'skeletons/s01_wave_1_front.npz', 'OUT')",
    ),
    "export poses": ("export skeletons-run --out OUT.onnx", "load('skeletons-run').export('OUT.onnx')"),
    "export video": ("export video-run --out OUT.onnx", "load('video-run').export('OUT.onnx')"),
}
PREPARE = "import sys, pathlib, benchmarks.commands as c; f = pathlib.Path(sys.argv[1]); c.prepare(f, int(f.name))"
SIZELESS = ("explain", "export")
CALL = """
import time, torch, polyact
from glob import glob
began = time.perf_counter()
polyact.{}
print(time.perf_counter() - began)
"""


def prepare(folder: Path, size: int) -> None:
    write_dataset(folder, subjects=SUBJECTS, repeats=size)
    sessions = {path.stem: np.load(path)["keypoints"] for path in sorted((folder / "sessions").glob("*.npz"))}
    np.savez(folder / "long.npz", keypoints=np.concatenate([*sessions.values()] * 2), fps=FPS, layout=LAYOUT.name)
    columns = [(joint, axis) for joint in LAYOUT.joints for axis in ("x", "y", "likelihood")]
    names, axes = zip(*columns, strict=True)
    for name, keypoints in sessions.items():
        points = np.tile(keypoints.reshape(len(keypoints), -1, 3)[..., :2] * 200 + 400, (10, 1, 1))
        points += np.random.default_rng(0).normal(0, 1, points.shape)
        values = np.dstack([points, np.full(points.shape[:2], 0.99)]).reshape(len(points), -1).round(2).tolist()
        rows = [["bodyparts", *names], ["coords", *axes], *([frame, *row] for frame, row in enumerate(values))]
        write_csv(folder / "dlc" / f"{name}.csv", ["scorer", *["DLC"] * len(columns)], rows)
    bouts = [
        (f"{name}.csv", start, start + 2, ("groom", "rear")[start // 5 % 2])
        for name, keypoints in sessions.items()
        for start in range(0, int(10 * len(keypoints) / FPS) - 2, 5)
    ]
    write_csv(folder / "bouts.csv", ("file", "start", "end", "label"), bouts)
    for data in ("skeletons", "video", "sessions"):
        polyact.train(folder / data, folder / f"{data}-run", settings={"train.steps": STEPS}, report=False)


def measure(arguments: list[str], folder: Path) -> tuple[float, float, str]:
    """Seconds, peak MiB and what was printed."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, *(part.replace("OUT", f"{scratch}/out") for part in arguments)]
        began, environment = time.perf_counter(), os.environ | {"POLYACT_CACHE": f"{scratch}/cache"}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        if status:
            sys.exit(output.read())
        return seconds, usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10), output.read()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=list(JOBS), choices=JOBS, metavar="NAME")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1, 10])
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the data here, for the next time")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [(options.keep or Path(scratch)).absolute() / str(size) for size in options.sizes]
        for folder in folders:
            if not (folder / "sessions-run").exists():
                subprocess.run([sys.executable, "-c", PREPARE, folder], check=True)  # children inherit a peak
        for name in options.only:
            (command, call), cells = JOBS[name], []
            for folder in folders[: 1 if name.startswith(SIZELESS) else None]:
                words = [
                    str(each) for word in command.split() for each in ("*" in word and folder.glob(word)) or [word]
                ]
                seconds, peak, _ = measure(["-m", "polyact", *words], folder)
                inside = float(measure(["-c", CALL.format(call)], folder)[2].split()[-1])
                cells.append(f"{seconds:.1f}; {inside:.1f} | {peak:,.0f}")
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
