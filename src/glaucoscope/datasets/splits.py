"""Seeded, stratified splits that keep each patient's photographs together."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from glaucoscope.io.manifest import Case


def sharing(keys: Iterable[Hashable]) -> list[list[int]]:
    """The positions of equal keys, in groups."""
    positions = defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return list(positions.values())


def linked(count: int, pairs: Sequence[tuple[int, int]]) -> list[list[int]]:
    """The positions 0 to `count`, in the groups that `pairs` join."""
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(rows)), (rows, columns)), shape=(count, count))
    return sharing(connected_components(graph, directed=False)[1].tolist())


def patients(cases: Sequence[Case]) -> list[list[int]]:
    """Rows that share a patient or a file."""
    groups = sharing(case.person for case in cases) + sharing(case.file for case in cases)
    return linked(len(cases), [(group[0], other) for group in groups for other in group[1:]])


def assign[T](cases: Sequence[Case], shares: Mapping[T, float], seed: int) -> list[T]:
    """A part for each case, in about the given shares within each source and diagnosis."""
    names = [name for name, share in shares.items() if share > 0]
    wanted = np.array([shares[name] for name in names]) / sum(shares.values())
    groups = patients(cases)
    strata = defaultdict(list)
    for position in np.random.default_rng(seed).permutation(len(groups)):
        members = [cases[row] for row in groups[position]]
        worst = max(-1 if case.glaucoma is None else int(case.glaucoma) for case in members)
        strata[worst, members[0].source].append(groups[position])
    parts: dict[int, T] = {}
    # Counts run on through a diagnosis, so that many small sources still fill the small parts.
    filled: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(names)))
    for (diagnosis, _), stratum in sorted(strata.items()):
        counts = filled[diagnosis]
        for group in stratum:
            neediest = int((wanted * (counts.sum() + len(group)) - counts).argmax())
            counts[neediest] += len(group)
            parts.update(dict.fromkeys(group, names[neediest]))
    return [parts[row] for row in range(len(cases))]


def spanning_splits(cases: Sequence[Case], groups: Iterable[list[int]]) -> list[list[int]]:
    """Those of the groups whose rows lie in more than one split."""
    return [group for group in groups if len({cases[row].split for row in group} - {None}) > 1]
