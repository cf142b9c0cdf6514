"""TBCNet's recipes."""

from collections.abc import Sequence
from typing import ClassVar, Self

from pydantic import model_validator

from polyact.contracts import Objective
from polyact.data.loading import Corpus
from polyact.data.readings.video import VideoReading
from polyact.data.records import Dataset
from polyact.errors import PolyactError
from polyact.recipes.base import Recipe
from polyact.recipes.schedule import Schedule
from polyact.video.feed import VideoFeed
from polyact.video.framing.reading import clip_reading
from polyact.video.model import VideoModel
from polyact.video.objective import VideoObjective
from polyact.video.pictures import clip_seconds
from polyact.video.settings import AugmentSettings, InputSettings, LossSettings, NetworkSettings
from polyact.video.spec import MAX_VIEWS, VideoSpec
from polyact.video.weights import load_weights

_LARGE_DATASET = 10_000  # clips, beyond which spare frames cost much disk and add little variety
_MAX_NAMED_CAMERAS = 16


class VideoRecipe(Recipe):
    input: InputSettings
    augment: AugmentSettings
    network: NetworkSettings
    loss: LossSettings

    needs: ClassVar = {
        **Recipe.needs,
        "input.still": ("input.motion", (True,)),
        "augment.tempo augment.untimed augment.mistimed": ("input.duration", (True,)),
        "network.bias network.reach": ("network.aggregation", ("attention",)),
        "network.queries": ("network.aggregation", ("gam", "attention")),
        "loss.contrast_from loss.branch_weights loss.contrast_weight loss.temperature loss.weigh_positives "
        "loss.weigh_negatives": ("loss.branch", ("pooled", "local", "shifted")),
    }

    @model_validator(mode="after")
    def _check_dropping(self) -> Self:
        if self.augment.drop_cameras and self.input.missing != "mask":
            raise ValueError('augment.drop_cameras needs input.missing = "mask"; set that, or set it to 0')
        return self

    def reading(self, dataset: Dataset) -> VideoReading:
        spare = 0
        if self.augment.trim:
            spare = self.input.frames // (4 if len(dataset.clips) > _LARGE_DATASET else 1)
        frames = self.input.stored_frames or self.input.frames + spare
        return clip_reading(self.input, frames)

    def objective(self, corpus: Corpus, clips: Sequence[int], outputs: int, *, pretrained: bool) -> VideoObjective:
        listed = corpus.dataset.clips
        largest = max(corpus.takes(clips), key=len)
        if len(largest) > MAX_VIEWS:
            raise PolyactError(
                f"The take {listed[largest[0]].take!r} has {len(largest)} clips, and at most {MAX_VIEWS} can be fused. "
                "Give each performance a take of its own, with one clip for each camera."
            )
        names = sorted({name for clip in clips if (name := listed[clip].camera) is not None})
        # Names that run into the dozens belong to many sites, whose pairs are too rare to learn weights for.
        named = len(largest) > 1 and len(names) <= max(_MAX_NAMED_CAMERAS, len(largest))
        seconds = [length for clip in clips if (length := clip_seconds(corpus.footage(clip))) > 0] or [1.0]
        spec = VideoSpec(
            input=self.input.model_copy(update={"stored_frames": corpus.footage(clips[0]).frames.shape[0]}),
            network=self.network,
            cameras=tuple(names) if named else (),
            views=len(largest),
            seconds=(min(seconds), max(seconds)),
            outputs=outputs,
        )
        model = VideoModel(spec)
        if pretrained:
            load_weights(model.network.backbone, self.network.weights)
        return VideoObjective(model, self.augment, self.loss)

    def feed(
        self, objective: Objective, corpus: Corpus, clips: Sequence[int], labels: Sequence[int], seed: int
    ) -> VideoFeed:
        assert isinstance(objective.model, VideoModel)
        takes, label_of = corpus.takes(clips), dict(zip(clips, labels, strict=True))
        return VideoFeed(
            corpus.footage,
            takes,
            [label_of[take[0]] for take in takes],
            spec=objective.model.spec,
            augment=self.augment,
            batch_size=self.train.batch_size,
            seed=seed,
        )


def video_recipe(name: str, benchmark: str | None) -> VideoRecipe:
    if name == "paper":
        batch_size = 8 if benchmark == "nucla" else 16
        return VideoRecipe(
            train=Schedule(
                rate=1e-5,
                weight_decay=1e-5,
                batch_size=batch_size,
                epochs=250,
                warmup=0,
                decay="none",
                holdout=0,
                gaps=False,
            ),
            input=InputSettings(),
            augment=AugmentSettings(),
            network=NetworkSettings(),
            loss=LossSettings(),
        )
    augment = AugmentSettings(
        crop=(0.75, 1.1),
        shift=0.05,
        stretch=0.2,
        turn=8,
        mirror="own-classifier",
        trim=0.2,
        tempo=0.2,
        untimed=0.2,
        mistimed=0.25,
        colour=0.5,
        erase=0.3,
        drop_cameras=0.2,
        pair_classes=True,
    )
    loss = LossSettings(single_camera=1.0, misleading=0.6, smoothing=0.1)
    if name == "quick":
        return VideoRecipe(
            train=Schedule(
                rate=3e-3, weight_decay=0.3, batch_size=12, epochs=120, min_steps=1400, max_steps=6000, average=0.1
            ),
            input=InputSettings(size=64, fit="actor", motion=True, missing="mask", duration=True),
            augment=augment,
            network=NetworkSettings(weights="none", width=16, blocks=(1, 1, 1), stem_stride=4, heads=2, groups=2),
            loss=loss,
        )
    return VideoRecipe(
        train=Schedule(rate=5e-4, weight_decay=0.2, batch_size=16, epochs=120, min_steps=1000, max_steps=60_000),
        input=InputSettings(size=112, fit="actor", motion=True, missing="mask", duration=True),
        augment=augment,
        network=NetworkSettings(),
        loss=loss,
    )
