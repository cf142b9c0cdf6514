import torch

from polyact.timeline.poses.model import PoseBatch
from polyact.training.prefetch import THREADS, batches


def test_batches_arrive_in_order_and_only_a_few_are_built_ahead():
    built = []

    def build(step):
        built.append(step)
        return PoseBatch(torch.empty(step), torch.empty(0))

    loader = batches(build, range(3, 1000), torch.device("meta"))  # the CPU builds none ahead
    assert [len(next(loader).poses) for _ in range(10)] == list(range(3, 13))
    loader.close()
    assert len(built) <= 10 + THREADS
