"""From an annotation's bouts, on its own clock and in its own unit, to clips of the recordings that it labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from polyact.data.labels.annotation import ANNOTATED, Annotation, Bout, Media, merged
from polyact.data.listing.frame_clock import frame_clock
from polyact.data.listing.labelled.individuals import tracks_named
from polyact.data.listing.rows import interval_name
from polyact.data.records import Clip, Kind, Skipped, Source


@dataclass
class Placed:
    """What annotations give."""

    clips: list[Clip] = field(default_factory=list)
    """Actions, and with an empty label the periods that are stated to be annotated."""
    presumed: list[Clip] = field(default_factory=list)
    """The periods that are presumed to be annotated."""
    skipped: list[Skipped] = field(default_factory=list)
    subjects: list[tuple[Source, str]] = field(default_factory=list)
    """Each recording with the subjects that are not its tracks."""
    strangers: set[str] = field(default_factory=set)
    """The subjects that name no track, in recordings with several named tracks."""
    tracks: set[str] = field(default_factory=set)
    """The names of those tracks."""

    def add(self, other: Placed) -> None:
        self.clips += other.clips
        self.presumed += other.presumed
        self.skipped += other.skipped
        self.subjects += other.subjects
        self.strangers |= other.strangers
        self.tracks |= other.tracks


def place(origin: str, annotation: Annotation, shown: Sequence[tuple[Media, Clip]], kind: Kind) -> Placed:
    """`shown` pairs each video of the annotation that has a recording with that recording."""
    placed = Placed(skipped=[Skipped(f"{origin}: {name}", code, why) for name, code, why in annotation.left_out])
    bouts = [bout for bout in annotation.bouts if bout.label.casefold() != ANNOTATED]
    stated = [bout for bout in annotation.bouts if bout.label.casefold() == ANNOTATED]
    if not bouts and not stated and annotation.presumed and not annotation.left_out:
        placed.skipped.append(Skipped(origin, "no-label", "it has no events, so nobody may have annotated it yet"))
        return placed
    periods = stated or [Bout("", *period) for period in annotation.periods]
    # Cameras share the annotation's clock and its takes. A lone recording keeps its own clock.
    session = shown[0][1].take if len({media.camera for media, _ in shown}) > 1 else None
    for media, recording in shown:
        if kind == "skeleton":  # a video knows its own rate
            recording = replace(recording, fps=recording.fps or media.fps or annotation.fps)
        if session:
            recording = replace(recording, camera=media.camera, offset=media.start)
        individuals = _individuals(annotation, recording, placed) if kind == "skeleton" else {}
        placed.subjects += [(recording.source, subject) for subject in annotation.subjects - individuals.keys()]
        own = merged(bout._replace(actor=individuals.get(bout.actor or "")) for bout in bouts)
        placed.clips += _clips(own, annotation, media, recording, session)
        whole = [Bout("", period.start, period.end) for period in periods]
        is_stated = stated or not annotation.presumed
        (placed.clips if is_stated else placed.presumed).extend(_clips(whole, annotation, media, recording, session))
    for bout in bouts:
        name = f"{origin}: {bout.label} at {bout.start:g}{'' if annotation.in_frames else ' s'}"
        if bout.end <= bout.start:
            placed.skipped.append(Skipped(name, "point-event", "it ends when it starts"))
        elif not any(bout.end > media.start and bout.start < media.start + media.length for media, _ in shown):
            placed.skipped.append(Skipped(name, "no-recording", "it lies outside the recordings that were found"))
    return placed


def _individuals(annotation: Annotation, recording: Clip, placed: Placed) -> dict[str, str]:
    actors = {bout.actor for bout in annotation.bouts if bout.actor}
    if annotation.in_frames and not annotation.subjects:  # the annotator's channels have no names of their own
        return {}
    individuals, tracks = tracks_named(recording.source, actors)
    if len(tracks) > 1 and (strangers := (actors & annotation.subjects) - individuals.keys()):
        placed.strangers |= strangers
        placed.tracks.update(tracks)
    return individuals


def _clips(
    bouts: Sequence[Bout], annotation: Annotation, media: Media, recording: Clip, session: str | None
) -> Iterator[Clip]:
    clock = frame_clock(recording.source, recording.fps) if annotation.in_frames and bouts else float
    shift = 0 if session else media.start
    for label, first, last, individual in bouts:
        if (begins := max(first, media.start)) < (ends := min(last, media.start + media.length)):
            start = round(clock(begins - shift), 9)
            end = None if math.isinf(ends) else round(clock(ends - shift), 9)
            name = interval_name(session, first, last) if session else interval_name(recording.take, start, end)
            yield replace(
                recording, label=label, take=f"{name} {label}".rstrip(), individual=individual, start=start, end=end
            )
