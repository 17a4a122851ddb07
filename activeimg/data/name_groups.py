"""Find the groups that file and folder names imply: patients, slides, wells or source images.

Specimens whose names begin alike form a group. All begin as one, and a group is divided by the
next part of its names only while the split needs that, since too much grouping never flatters a
score. A group that is plainly a patient, say, is never broken up: the split refuses it instead.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from activeimg.data.config import DataConfig
from activeimg.data.given_splits import SPLITS, stated_split
from activeimg.data.name_parts import CONTAINERS, Part, cut_names, holds_images
from activeimg.data.specimens import Grouping, Specimens

INDIVISIBLE = ("patient", "slide", "well")
LARGEST_SHARE = 0.75  # of a class in one group, which leaves the other splits next to nothing
SLIDES_OF_A_PATIENT = 5  # seldom more
GROUPS_FOR_FOLDS = 6  # half of them in one fold still leaves one for each other split


@dataclass
class Group:
    members: list[int]
    depth: int
    """How many leading parts name it."""
    is_certain: bool = False
    """Whether it is plainly more than a habit of naming, such as a prefix or a date."""


def group_by_names(specimens: Specimens, config: DataConfig) -> Specimens:
    """With the groups that the names imply. Plain names, such as `img_001.png`, imply none."""
    tree = _Tree(specimens, config)
    found = tree.groups()
    shared = [group for group in found if tree.is_shared(group)]
    if not shared:
        return specimens
    groups = list(specimens.names)
    for group in shared + [group for group in found if len(group.members) == 1]:
        for name, members in tree.named(group).items():
            for member in members:
                groups[member] = name
    kinds = {tree.leading(group)[-1].kind for group in shared}
    kind = kinds.pop() if len(kinds) == 1 and kinds <= set(CONTAINERS) else "group"
    example = groups[shared[0].members[0]]
    grouping = Grouping(kind, example, tree.divided[0] if tree.divided else None)
    return replace(specimens, groups=tuple(groups), grouping=grouping)


class _Tree:
    """The names as a tree of their leading parts.

    Attributes:
        divided: The names of certain groups that had to be divided.
    """

    def __init__(self, specimens: Specimens, config: DataConfig) -> None:
        self.labels: list[int] = specimens.labels.tolist()
        self.splits: list[int] = stated_split(specimens, config).tolist()
        self.parts = cut_names(specimens.names, [specimens.classes[x] for x in self.labels])
        self._drop_class_at_end()
        self.needed = len(SPLITS) - len(set(self.splits) - {0})
        if config.folds:
            self.needed = max(config.folds, GROUPS_FOR_FOLDS)
        self.class_sizes = self._in_train(range(len(specimens)))
        self.divided: list[str] = []

    def groups(self) -> list[Group]:
        """The coarsest that allow a split."""
        everything = list(range(len(self.labels)))
        groups = [Group(everything, 0)]
        while True:
            if all(len(group.members) == 1 for group in groups):
                return groups
            counts = [self._in_train(group.members) for group in groups]
            reach = Counter(label for count in counts for label in count)
            # Among many ids, a class that few of them have is rare, and no sign of a wrong level.
            are_many = sum(x.is_certain for x in groups) >= len(SPLITS) * len(self.class_sizes)
            finer = []
            for group, count in zip(groups, counts, strict=True):
                is_coarse = any(
                    reach[label] < self.needed or n > LARGEST_SHARE * self.class_sizes[label]
                    for label, n in count.items()
                ) and not (are_many and group.is_certain)
                is_spare = not (count or group.is_certain)  # held out, so it serves no split
                must_divide = (
                    not group.depth or is_coarse or is_spare or self._straddles(group.members)
                )
                finer += self._divide(group) if must_divide else [group]
            if finer == groups:
                return groups
            groups = finer

    def leading(self, group: Group) -> list[Part]:
        return self.parts[group.members[0]][: group.depth]

    def is_shared(self, group: Group) -> bool:
        """Whether several specimens have it for more than a running number in each class."""
        if len(group.members) < 2 or not self.leading(group):
            return False
        return self._is_container(group) or len({self._keys(x) for x in group.members}) > 1

    def named(self, group: Group) -> dict[str, list[int]]:
        """A group by its name, or one in each given split where those number theirs afresh."""
        name = self._name(group)
        if self._is_container(group) or not self._straddles(group.members):
            return {name: group.members}
        by_class = _sorted_by(group.members, self.labels.__getitem__)
        by_name = _sorted_by(group.members, self._keys)
        if any(map(self._straddles, by_class)) and not any(map(self._straddles, by_name)):
            return {name: group.members}
        by_split = _sorted_by(group.members, self.splits.__getitem__)
        return {f"{SPLITS[self.splits[members[0]]]}/{name}": members for members in by_split}

    def _divide(self, group: Group) -> list[Group]:
        """By the first part in which the names differ, unless the group must stay whole."""
        members = group.members
        if len(members) == 1:
            return [group]
        while (depth := self._common_depth(group)) is not None and self._is_class(members, depth):
            for member in members:
                del self.parts[member][depth]
        if depth is None:
            kinds = {part.kind for part in self.parts[members[0]]}
            whole = replace(group, depth=max(group.depth, len(self.parts[members[0]])))
            return [group if group.depth or not kinds & set(CONTAINERS) else whole]
        kinds = {part.kind for part in self.parts[members[0]][:depth]}
        is_certain = group.is_certain or bool(kinds & set(CONTAINERS))
        if not is_certain and self._is_out_of_place(members, depth):
            for member in members:
                self.parts[member].append(self.parts[member].pop(depth))
        children = [Group(x, depth + 1) for x in self._by_part(members, depth)]
        shared = [child for child in children if self.is_shared(child)]
        if is_certain:
            is_alone = len(members) == len(self.labels)
            are_pieces = all(self.leading(x)[-1].kind in ("crop", "copy") for x in shared)
            if are_pieces or (kinds & set(INDIVISIBLE) and not is_alone):
                return [Group(members, group.depth or depth, True)]
            self.divided += [self._name(group)] if group.is_certain else []
        are_ids = is_certain or self._are_ids(shared)
        for child in shared:
            child.is_certain = are_ids or self._is_container(child)
        return children

    def _are_ids(self, siblings: Sequence[Group]) -> bool:
        """Numbers that differ within a class are. Words may be subtypes, or `left` and `right`."""
        ids = [x for x in siblings if self.leading(x)[-1].kind != "batch"]
        reach = Counter(label for x in ids for label in {self.labels[i] for i in x.members})
        differ = [reach[label] > 1 for label in set(self.labels)]
        if all(self.leading(x)[-1].kind == "word" for x in ids):
            return len(ids) > 2 and all(differ)
        return any(differ)

    def _drop_class_at_end(self) -> None:
        """Otherwise `img_7_0` and `img_7_1` would pass for two crops of one image."""
        if all(len(parts) > 1 and parts[-1].kind not in CONTAINERS for parts in self.parts):
            pairs = {(label, x[-1].key) for label, x in zip(self.labels, self.parts, strict=True)}
            if len(pairs) == len(set(self.labels)):
                self.parts = [parts[:-1] for parts in self.parts]

    def _is_class(self, members: list[int], depth: int) -> bool:
        """Whether this part only says the class, as `pos` and `neg` would."""
        if any(len(self.parts[member]) < depth + 2 for member in members):
            return False
        parts = [self.parts[member][depth:] for member in members]
        if any(x[0].kind in CONTAINERS for x in parts):
            return False
        if all(x[0].kind in ("image", "id") and x[1].kind in ("crop", "copy") for x in parts):
            return False
        pairs = {(self.labels[member], x[0].key) for member, x in zip(members, parts, strict=True)}
        return len(pairs) == len({label for label, _ in pairs})

    def _is_out_of_place(self, members: list[int], depth: int) -> bool:
        """Whether this part is narrower than what follows it, or cuts across that."""
        rests = [self.parts[member][depth:] for member in members]
        if not all(len(x) > 1 and not holds_images(x[0]) for x in rests):
            return False
        firsts, seconds = ({x[n].key for x in rests} for n in (0, 1))
        crosses = len({(x[0].key, x[1].key) for x in rests}) > len(seconds) >= self.needed
        if not crosses or any(x[1].kind in ("crop", "copy") for x in rests):
            return False
        is_batch = all(x[0].kind == "batch" for x in rests)
        if all(holds_images(x[1]) for x in rests):  # 002_slide17, but not 4711_slide2
            counts = all(map(str.isdigit, firsts)) and min(map(int, firsts)) <= 1
            return is_batch or (counts and len(seconds) > SLIDES_OF_A_PATIENT)
        if len(firsts) < self.needed and all(len(x) > 2 for x in rests):  # left_4711_02
            are_two_words = len(firsts) == 2 and all(x[0].kind == "word" for x in rests)
            return (is_batch or are_two_words) and not self._straddles(members)
        numbers = {(self.labels[i], x[0].key) for i, x in zip(members, rests, strict=True)}
        return len(numbers) == len(members) >= 2 * len(seconds)  # 0001_Smith, 0002_Smith

    def _common_depth(self, group: Group) -> int | None:
        """How many leading parts all its names share. None if they are all the same."""
        keys = [self._keys(member) for member in group.members]
        first, last = min(keys), max(keys)
        if first == last:
            return None
        return next((n for n, key in enumerate(first) if key != last[n]), len(first))

    def _by_part(self, members: list[int], depth: int) -> list[list[int]]:
        parts = self.parts
        return _sorted_by(members, lambda x: parts[x][depth].key if parts[x][depth:] else None)

    def _keys(self, member: int) -> tuple[str, ...]:
        return tuple([part.key for part in self.parts[member]])

    def _name(self, group: Group) -> str:
        return min("_".join(x.text for x in self.parts[i][: group.depth]) for i in group.members)

    def _is_container(self, group: Group) -> bool:
        return any(part.kind in CONTAINERS for part in self.leading(group))

    def _in_train(self, members: Iterable[int]) -> Counter[int]:
        return Counter(self.labels[member] for member in members if not self.splits[member])

    def _straddles(self, members: list[int]) -> bool:
        return len({self.splits[member] for member in members}) > 1


def _sorted_by(members: list[int], key: Callable[[int], object]) -> list[list[int]]:
    found = defaultdict(list)
    for member in members:
        found[key(member)].append(member)
    return list(found.values())
