"""A recipe's parts on a small dataset, for tests that take the steps themselves."""

import torch

from polyact.data.listing.discovery import open_dataset
from polyact.data.loading import load_corpus
from polyact.data.splits.protocols import apply_protocol
from polyact.families import family_for
from tests.clips import TINY, TINY_VIDEO

SETTINGS = {"skeletons": TINY, "video": TINY_VIDEO | {"input.size": 32}}


def prepare(data, name, changes):
    """A recipe's schedule, objective and feed."""
    dataset = apply_protocol(open_dataset(data), None)
    recipe = family_for(dataset).recipe(name, dataset, changes | {"train.precision": "fp32"})
    corpus = load_corpus(dataset, recipe.reading(dataset))
    clips = corpus.indices("train")
    torch.manual_seed(0)
    objective = recipe.objective(corpus, clips, len(dataset.classes), pretrained=False)
    labels = [dataset.classes.index(dataset.clips[clip].label) for clip in clips]
    return recipe.train, objective, recipe.feed(objective, corpus, clips, labels, 0)
