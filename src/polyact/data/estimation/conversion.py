"""`polyact.poses`: a pose file for each video, and a manifest of them for labelled data."""

import os
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from polyact.atomic import replacing
from polyact.data import limits
from polyact.data.csv_output import write_csv
from polyact.data.estimation.actors import in_order, rank_actors
from polyact.data.estimation.estimates import ESTIMATOR, LAYOUT, Estimate, estimate_all, found_rate
from polyact.data.estimation.following import PEOPLE
from polyact.data.estimation.weights import pose_model as install_pose_model
from polyact.data.labels.annotation import ANNOTATED
from polyact.data.listing.class_folders import UnlabelledError
from polyact.data.listing.discovery import MANIFEST, open_dataset
from polyact.data.listing.file_tree import Tree
from polyact.data.listing.recordings import find_recordings, kind_of
from polyact.data.names import some
from polyact.data.records import Clip, Source
from polyact.data.sources import Failure, close_archives, stamp
from polyact.errors import PolyactError
from polyact.grouping import DisjointSets, grouped
from polyact.paths import PathLike, output_path

COLUMNS = ("subject", "camera", "take", "setup", "individual", "split", "start", "end", "offset")


@dataclass(frozen=True, kw_only=True)
class PoseFile:
    video: str
    path: Path
    frames: int
    found: int
    """Frames with at least one person."""
    people: int
    """Tracks. Somebody who leaves for more than a few seconds counts again."""
    left_out: int
    """Tracks for which `people=` left no room."""
    reused: bool


@dataclass(frozen=True, kw_only=True)
class Poses:
    """What `polyact.poses` wrote. It can stand wherever the path of DATA is wanted."""

    path: Path
    files: list[PoseFile]
    manifest: Path | None
    unreadable: dict[str, str]

    def to_dict(self) -> dict[str, Any]:
        return {
            "frames": sum(file.frames for file in self.files),
            "found": sum(file.found for file in self.files),
            "nobody": [file.video for file in self.files if not file.found],
            "unreadable": self.unreadable,
            "manifest": self.manifest and str(self.manifest),
            "files": [vars(file) | {"path": str(file.path)} for file in self.files],
        }

    def __str__(self) -> str:
        lines = [found_rate({file.video: (file.found, file.frames) for file in self.files})]
        if crowded := [file.video for file in self.files if file.left_out]:
            lines.append(f"The less active people were left out of {some(crowded)}.")
        lines += [f"Skipped {video}: {reason}" for video, reason in self.unreadable.items()]
        reused = sum(file.reused for file in self.files)
        lines.append(f"Poses: {self.path}" + (f" ({reused:,} of the files were finished already)" if reused else ""))
        return "\n".join(lines + [f"Manifest: {self.manifest}"] * bool(self.manifest))

    def __fspath__(self) -> str:
        return str(self.path)


def poses(
    videos: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    people: int = PEOPLE,
    labels: PathLike | None = None,
    pose_model: PathLike | None = None,
    skip_unreadable: bool = False,
) -> Poses:
    """Write a .npz in `out` for each video among these files, folders and datasets. Repeating the call resumes it.

    `people` is the most that are kept at a time, the most active first. `labels` are an annotation tool's files.
    `pose_model` is a folder with the weights, for a machine that cannot fetch them.
    """
    if not 1 <= people <= limits.PEOPLE.most:
        raise PolyactError(f"people is {people}. Give a number from 1 to {limits.PEOPLE.most}.")
    given = [Path(each).absolute() for each in ([videos] if isinstance(videos, str | os.PathLike) else videos)]
    folder = Path(out)
    if not given or (folder.exists() and not folder.is_dir()):
        raise PolyactError(f"{folder} is a file. Give --out a folder." if given else "Give at least one video.")
    sources, clips = _list(given, labels)
    targets = _targets(sources, given, folder)
    stored = {source: _stored_origin(target) for source, target in targets.items()}
    manifest = output_path(folder / MANIFEST, given) if clips else None
    if manifest and manifest.exists() and not any(stored.values()):
        raise PolyactError(f"{manifest} lists other data, and would be overwritten. Choose another --out.")
    if pose_model is not None:
        install_pose_model(pose_model)

    sessions = _filmed_together(sources, clips)
    rows = {clip.source: clip for clip in clips}
    origins = {source: _origin(session, rows, people) for session in sessions for source in session}
    stale = [session for session in sessions if any(stored[source] != origins[source] for source in session)]
    estimates = estimate_all((source for session in stale for source in session), max(people, PEOPLE))
    for session in stale:
        read = {s: each for s in session if isinstance(each := estimates[s], Estimate)}
        read = {s: _retimed(each, rows[s].fps if s in rows else None) for s, each in read.items()}
        shifted = [replace(each, times=each.times + (rows[s].offset if s in rows else 0)) for s, each in read.items()]
        for (source, each), ids in zip(read.items(), rank_actors(shifted), strict=True):
            _write(targets[source], in_order(each, ids, people), len(ids), origins[source])
    close_archives()
    unreadable = {str(source): each.detail for source, each in estimates.items() if isinstance(each, Failure)}
    files = [_describe(s, targets[s], reused=s not in estimates) for s in sources if str(s) not in unreadable]
    if not files or (unreadable and not skip_unreadable):
        problems = "".join(f"\n- {video}: {reason}" for video, reason in unreadable.items())
        remedy = "\nThe others are done. Mend or remove these, or give --skip-unreadable." if files else ""
        raise PolyactError(f"{len(unreadable)} of {len(sources)} videos cannot be read:{problems}{remedy}")
    if manifest:
        _write_manifest(manifest, [clip for clip in clips if str(clip.source) not in unreadable], targets)
    return Poses(path=folder, files=files, manifest=manifest, unreadable=unreadable)


def _list(given: Sequence[Path], labels: PathLike | None) -> tuple[list[Source], list[Clip]]:
    """Every video, and the rows that label them."""
    sources: list[Source] = []
    clips: list[Clip] = []
    for path in dict.fromkeys(given):
        if kind_of(path) == "video" and not path.is_dir() and labels is None:
            sources.append(Source(path))
            continue
        try:
            dataset = open_dataset(path, kind="video", labels=None if labels is None else Path(labels))
        except UnlabelledError:
            sources += _videos_in(path)
            continue
        if errors := [problem.message for problem in dataset.problems if problem.severity == "error"]:
            raise PolyactError("\n- ".join([f"{path} has problems:", *errors]))
        rows = [*dataset.clips, *dataset.annotated]
        taken = {clip.take for clip in clips}
        clips += [replace(clip, take=f"{path}/{clip.take}") if clip.take in taken else clip for clip in rows]
        sources += [clip.source for clip in rows]
        if any(entry.code == "no-label" for entry in dataset.skipped):
            sources += _videos_in(path)
    return list(dict.fromkeys(sources)), clips


def _videos_in(path: Path) -> list[Source]:
    tree = Tree(path)
    if videos := [tree.source(name) for name, kind in find_recordings(tree)[0].items() if kind == "video"]:
        return videos
    raise PolyactError(f"{path} holds no video. Give videos, or a folder or dataset of them.")


def _targets(sources: Sequence[Source], given: Sequence[Path], folder: Path) -> dict[Source, Path]:
    """The videos' own tree, from the folder that holds them all."""

    def whole(source: Source) -> Path:
        inside = [part for part in PurePosixPath(source.member or "").parts if part not in ("..", "/")]
        return Path(os.path.normpath(source.path), *inside)

    homes = (path if path.is_dir() or path.suffix.lower() == ".zip" else path.parent for path in given)
    root = os.path.commonpath([*map(os.path.normpath, homes), *(whole(source).parent for source in sources)])
    names = {source: whole(source).relative_to(root) for source in sources}
    uses = Counter(str(name.with_suffix("")).casefold() for name in names.values())
    targets = {}
    for number, (source, name) in enumerate(names.items(), 1):
        shared = uses[str(name.with_suffix("")).casefold()] > 1  # jump.mp4 and jump.avi
        targets[source] = folder / name.parent / (f"{name.name}.{number}.npz" if shared else f"{name.stem}.npz")
    return targets


def _filmed_together(sources: Sequence[Source], clips: Sequence[Clip]) -> list[list[Source]]:
    together = DisjointSets[Source]()
    for first, *others in grouped(clips, lambda clip: clip.take).values():
        for clip in others:
            together.join(first.source, clip.source)
    return list(grouped(sources, together.find).values())


def _origin(session: Sequence[Source], rows: dict[Source, Clip], people: int) -> str:
    """What a pose file was made from. Its people's order depends on the other cameras too."""
    versions = (stamp(source.path).version if source.path.is_file() else "" for source in session)
    clocks = (f"{rows[source].fps} {rows[source].offset}" for source in session if source in rows)
    return "; ".join([ESTIMATOR, str(people), *versions, *clocks])


def _retimed(estimate: Estimate, fps: float | None) -> Estimate:
    if fps is None:
        return estimate
    return replace(estimate, times=estimate.clock(fps), rate=fps)


def _stored_origin(target: Path) -> str | None:
    if not target.exists():
        return None
    try:
        with np.load(target) as arrays:
            return str(arrays["origin"])
    except KeyError, ValueError, OSError, EOFError, TypeError, zipfile.BadZipFile:
        raise PolyactError(
            f"{target} is damaged or was not written by `polyact poses`. Remove it, or choose another --out."
        ) from None


def _write(target: Path, estimate: Estimate, seen: int, origin: str) -> None:
    clock: dict[str, Any] = {} if estimate.rate == 0 else {"times": estimate.times}
    with replacing(target) as scratch:
        np.savez(
            scratch,
            keypoints=estimate.keypoints,
            world=estimate.metres,
            visibility=np.nan_to_num(estimate.visibility),
            tracks=estimate.tracks,
            layout=LAYOUT,
            tool=ESTIMATOR,
            people_seen=seen,
            origin=origin,
            **clock,
        )


def _describe(source: Source, target: Path, *, reused: bool) -> PoseFile:
    with np.load(target) as arrays:
        tracks, seen = arrays["tracks"], int(arrays["people_seen"])
    kept, found = len(np.unique(tracks[tracks >= 0])), int((tracks >= 0).any(axis=1).sum())
    return PoseFile(
        video=str(source),
        path=target,
        frames=len(tracks),
        found=found,
        people=kept,
        left_out=seen - kept,
        reused=reused,
    )


def _write_manifest(manifest: Path, clips: Sequence[Clip], targets: dict[Source, Path]) -> None:
    columns = [column for column in COLUMNS if any(getattr(clip, column) not in (None, 0) for clip in clips)]
    rows = []
    for clip in clips:
        target = targets[clip.source]
        path = target.relative_to(manifest.parent).as_posix()
        # A take that is named after its video must meet it again when models are fused.
        clip = replace(clip, take=clip.take.replace(Path(clip.source.member or clip.source.path).name, target.name))
        start = "" if path[0].isalnum() else "./"  # or it might be taken for a formula
        rows.append([start + path, clip.label or ANNOTATED, *(getattr(clip, column) for column in columns)])
    write_csv(manifest, ["path", "label", *columns], rows)
