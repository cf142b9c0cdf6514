"""Sorting things into groups."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable


def grouped[Item, Key: Hashable](items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """In order of first appearance."""
    groups: dict[Key, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


class DisjointSets[Key: Hashable]:
    """Union-find. A member is alone until it is joined, and a set is named by the member that `order` puts first."""

    def __init__(self, order: Callable[[Key], str] = str) -> None:
        self._order = order
        self._parents: dict[Key, Key] = {}

    def find(self, member: Key) -> Key:
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = member = self._parents.get(parent, parent)
        return member

    def join(self, one: Key, other: Key) -> None:
        first, second = sorted((self.find(one), self.find(other)), key=self._order)
        self._parents[second] = first
