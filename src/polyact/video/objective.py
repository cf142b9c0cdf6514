"""TBCNet's training loss (equation 11), with the parts that only training needs."""

from copy import deepcopy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyact import distributed
from polyact.contracts import Losses, Objective
from polyact.video.augment import augment
from polyact.video.contrastive import TrunkBranchLoss
from polyact.video.feed import TrainingBatch
from polyact.video.kernels.convolution import stem_input
from polyact.video.model import VideoModel
from polyact.video.network import Branch, Head, pool
from polyact.video.settings import AugmentSettings, LossSettings
from polyact.video.spec import ABSENT

# Larger clips keep the GPU busy without a CUDA graph, whose memory pool would reserve a third more than the step uses.
_GRAPH_PIXELS = 16 * 128 * 128
_CPU_PIECE = 1_200_000  # values


class VideoObjective(Objective):
    model: VideoModel

    def __init__(self, model: VideoModel, augment: AugmentSettings, loss: LossSettings) -> None:
        super().__init__()
        self.model, self.augment, self.loss = model, augment, loss
        self.capturable = model.spec.input.frames * model.spec.input.size**2 <= _GRAPH_PIXELS
        heads = {"trunk": model.network.head}
        self.branch = None
        if loss.branch in ("local", "shifted"):
            self.branch = Branch(model.network, shifted=loss.branch == "shifted")
            heads["branch"] = self.branch.head
        self.contrast = TrunkBranchLoss(
            loss.temperature, weigh_positives=loss.weigh_positives, weigh_negatives=loss.weigh_negatives
        )
        # A mirrored "swipe left" is no example of "swipe left". Mirrored takes teach the shared features through
        # classifiers of their own, which are free to swap such classes, and never reach the one that is shipped.
        self.mirror_classifiers = nn.ModuleDict(
            {name: deepcopy(head.classifier) for name, head in heads.items() if augment.mirror == "own-classifier"}
        )

    def forward(self, batch: TrainingBatch, progress: Tensor) -> Losses:
        network, settings, takes = self.model.network, self.loss, len(batch.labels)
        clip_labels, clip_mirrored = batch.labels[batch.owners], batch.mirrored[batch.owners]
        features = self.model.features(self._prepare(batch, clip_mirrored), batch.seconds, batch.crops)
        fused = network.embed(self._misled(features, batch), batch.views != ABSENT, batch.cameras)

        if settings.single_camera and self.model.spec.views > 1:
            # One pass through the head, so that its batch norm learns statistics that suit both uses.
            both = torch.cat([fused, network.embed_alone(features)])
            logits = self._classify("trunk", network.head, both, torch.cat([batch.mirrored, clip_mirrored]))
            losses = {"single": self._cross_entropy(logits[takes:], clip_labels)}
        else:
            logits, losses = self._classify("trunk", network.head, fused, batch.mirrored), {}
        losses["trunk"] = self._cross_entropy(logits[:takes], batch.labels)
        total = losses["trunk"] + settings.single_camera * losses.get("single", 0)

        second_stage = progress >= settings.contrast_from
        if self.branch is not None:
            details = self.branch(features)
            branch_logits = self._classify("branch", self.branch.head, details, clip_mirrored)
            losses["branch"] = self._cross_entropy(branch_logits, clip_labels)
            losses["contrast"] = self._contrast(fused, details, branch_logits, batch)
            first, second = settings.branch_weights
            total = total + (first + (second - first) * second_stage) * losses["branch"]
        elif settings.branch == "pooled":
            losses["contrast"] = self._contrast(fused, network.head.embed(pool(features, (1, 2, 3))), None, batch)
        total = total + settings.contrast_weight * second_stage * losses.get("contrast", 0)
        return {"loss": total, **losses}

    def _prepare(self, batch: TrainingBatch, mirrored: Tensor) -> Tensor:
        """Augment and normalise; on a CPU a few clips at a time, which stay in its cache."""
        clips = len(batch.frames)
        if batch.frames.device.type == "cpu":
            clips = max(_CPU_PIECE // batch.frames[0].numel(), 1)
        pieces = [
            stem_input(self.model.normalise(augment(*piece, self.model.spec.input, self.augment)))
            for piece in zip(batch.frames.split(clips), batch.draws.split(clips), mirrored.split(clips), strict=True)
        ]
        return torch.cat(pieces) if len(pieces) > 1 else pieces[0]

    def _misled(self, features: Tensor, batch: TrainingBatch) -> Tensor:
        """Features (B, V, ...). Every camera of a training take is soon right, which teaches nothing about doubt."""
        shown, present = _by_view(features, batch), batch.views != ABSENT
        if not self.loss.misleading or self.model.spec.views == 1:
            return shown
        luck, chance, strength = torch.rand(3, *present.shape, device=present.device)
        chosen = (luck * present == (luck * present).amax(1, keepdim=True)) & (present.sum(1, keepdim=True) > 1)
        shares = (chosen & (chance < self.loss.misleading)) * (0.3 + 0.5 * strength)
        others = features.index_select(0, torch.randint(len(features), (present.numel(),), device=present.device))
        return torch.lerp(shown, others.view_as(shown), shares[..., None, None, None, None].to(shown.dtype))

    def _classify(self, name: str, head: Head, embeddings: Tensor, mirrored: Tensor) -> Tensor:
        if name not in self.mirror_classifiers:
            return head(embeddings)
        with torch.autocast(embeddings.device.type, enabled=False):
            hidden = head.norm(embeddings)
            return torch.where(mirrored[:, None], self.mirror_classifiers[name](hidden), head.classifier(hidden))

    def _cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, label_smoothing=self.loss.smoothing)

    def _contrast(self, fused: Tensor, details: Tensor, logits: Tensor | None, batch: TrainingBatch) -> Tensor:
        """Every rank computes the loss of the whole batch, so the mean of their gradients is that of one process."""
        mask = distributed.gather(batch.views) != ABSENT
        if self.mirror_classifiers:
            mirrored = distributed.gather(batch.mirrored.long())
            mask = mask & (mirrored[:, None] == mirrored)[..., None]
        return self.contrast(
            distributed.gather(fused),
            distributed.gather(_by_view(details, batch)),
            distributed.gather(batch.labels),
            None if logits is None else distributed.gather(_by_view(logits.detach(), batch)),
            mask,
        )


def _by_view(clips: Tensor, batch: TrainingBatch) -> Tensor:
    """Packed rows (N, ...) as (B, V, ...); the rows of absent views are arbitrary."""
    if len(clips) == batch.views.numel():
        return clips.unflatten(0, batch.views.shape)
    return clips.index_select(0, batch.views.flatten().clamp(min=0)).unflatten(0, batch.views.shape)
