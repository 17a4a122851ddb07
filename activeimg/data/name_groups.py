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
from activeimg.data.name_parts import CONTAINERS, DIGITS, Part, cut_names, holds_images
from activeimg.data.specimens import Grouping, Specimens

INDIVISIBLE = ("patient", "slide", "well")
LARGEST_SHARE = 0.75  # of a class in one group, which leaves the other splits next to nothing
SLIDES_OF_A_PATIENT = 5  # seldom more
FIRST_CODE = 1000  # below which a number after an id more likely counts its images
MOST_MOVES = 3  # of leading parts that are out of place, such as a date, a time and a stain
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
        moves = 0
        while (depth := self._common_depth(group)) is not None:
            kinds = {part.kind for part in self.parts[members[0]][:depth]}
            is_certain = group.is_certain or bool(kinds & set(CONTAINERS))
            if self._is_class(members, depth):
                for member in members:
                    del self.parts[member][depth]
            elif moves < MOST_MOVES and not is_certain and self._is_out_of_place(members, depth):
                moves += 1
                for member in members:
                    self.parts[member].append(self.parts[member].pop(depth))
            else:
                break
        if depth is None:
            kinds = {part.kind for part in self.parts[members[0]]}
            whole = replace(group, depth=max(group.depth, len(self.parts[members[0]])))
            return [group if group.depth or not kinds & set(CONTAINERS) else whole]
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
        """Three numbers or more are. A few words may be subtypes, or `left` and `right`."""
        ids = [x for x in siblings if self.leading(x)[-1].kind != "batch"]
        reach = Counter(label for x in ids for label in {self.labels[i] for i in x.members})
        differ = [reach[label] > 1 for label in set(self.labels)]
        if all(self.leading(x)[-1].kind == "word" for x in ids):
            return max(reach.values(), default=0) >= len(SPLITS) and all(differ)
        return len(ids) > 2 and any(differ)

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
        if any(not x or holds_images(x[0]) for x in rests):
            return False
        later = range(1, min(map(len, rests)))
        if not (place := next((n for n in later if len({x[n].key for x in rests}) > 1), None)):
            return False
        first, second = ([x[n] for x in rests] for n in (0, place))
        firsts, seconds = ({part.key for part in column} for column in (first, second))
        pairs = {(a.key, b.key) for a, b in zip(first, second, strict=True)}
        rank = _rank(second, is_named=place > 1 and rests[0][place - 1].kind == "word")
        if not (rank and len(pairs) > len(seconds) >= self.needed):
            return False
        labels = [self.labels[member] for member in members]
        if len({*zip(labels, first, strict=True)}) == len(members) >= 2 * len(seconds):
            return True  # 0001_Smith, 0002_Smith
        if len(firsts) == 2 and first[0].kind == "word":  # left_4711_02
            return not self._straddles(members)
        if rank != (first_rank := _rank(first, is_named=True)):
            is_few = holds_images(second[0]) and len(seconds) <= SLIDES_OF_A_PATIENT
            return rank > first_rank and not (is_few and first_rank)
        # Either could be the patient. Dividing the one that gives the class away would flatter.
        mixed = [len({(x, y.key) for x, y in zip(labels, z, strict=True)}) for z in (first, second)]
        return mixed[0] > len(firsts) and mixed[1] == len(seconds)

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


def _rank(column: Sequence[Part], is_named: bool) -> int:
    """How much one part of many names looks like a patient's: 2 for a name or a code, 1 for a
    counter that may be one, and 0 for what counts days, images or crops. A bare number is taken
    for the last unless it `is_named`, by a word before it or by coming first.
    """
    kinds, keys = {part.kind for part in column}, {part.key for part in column}
    if kinds & {"batch", "crop", "copy"}:
        return 0
    if all(map(holds_images, column)):
        return 2
    if "image" in kinds:
        return int(all(key.startswith(("sample", "specimen")) for key in keys))
    numbers = [int(number) for key in keys for number in DIGITS.findall(key)[-1:]]
    is_counter = min(numbers, default=2) <= 1 and len({DIGITS.sub("", x) for x in keys}) == 1
    if all(map(str.isdigit, keys)) and not is_named:
        return 0 if is_counter or max(numbers) < FIRST_CODE else 2
    return 1 if is_counter else 2


def _sorted_by(members: list[int], key: Callable[[int], object]) -> list[list[int]]:
    found = defaultdict(list)
    for member in members:
        found[key(member)].append(member)
    return list(found.values())
