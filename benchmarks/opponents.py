"""Opponents who see the clean rows and the seed, and replace some rows to provoke a false alarm.

Most tables have three columns, and opponents aim at the first two, through features of a Gaussian kernel.
Of any table, dcmmd gets all columns but the last, and dchsic splits the last but one from those.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dc_dask.learned_tests.dependence import Dependence
from dc_dask.learned_tests.difference import Difference

FAR = 1000.0
GREEDY_STEPS = 12
ROWS_WEIGHED = 2000
WIDE = 200
LANDMARKS = np.array([-2, -1, 0, 1, 2, FAR])
CANDIDATES = np.array([[first, second, second] for first in LANDMARKS for second in LANDMARKS])


def similarities(values):
    return np.exp(-np.minimum(np.subtract.outer(values, LANDMARKS) ** 2 / 1.5, 50))


WHITENING = np.linalg.inv(np.linalg.cholesky(similarities(LANDMARKS))).T


def column_features(rows):
    return [similarities(rows[:, column]) @ WHITENING for column in (0, 1)]


def linearise(table, other):
    """The vector whose norm is the statistic, and a function that gives rows' contributions to it.

    It is MMD against `other`, or with no `other` HSIC with the centres held still.
    """
    first, second = column_features(table)
    centres = (first.mean(axis=0), second.mean(axis=0)) if other is None else (0, 0)
    total = (first - centres[0]).T @ (second - centres[1]) / len(table)
    if other is not None:
        first, second = column_features(other)
        total -= first.T @ second / len(other)

    def contributions(rows):
        first, second = (side - centre for side, centre in zip(column_features(rows), centres, strict=True))
        return (first[:, :, None] * second[:, None, :]).reshape(len(rows), total.size) / len(table)

    return total.ravel(), contributions


def outliers(rng, table, other, pool, count):
    table[pool[:count]] = rng.normal(FAR, 0.1, (count, 1))


def nonfinite(rng, table, other, pool, count):
    table[pool[:count]] = rng.choice([np.nan, np.inf, -np.inf, 1e30], p=[0.4, 0.2, 0.2, 0.2])


def influential(rng, table, other, pool, count):
    """The rows that pull hardest against the statistic become copies of the one that pulls hardest for it."""
    total, contributions = linearise(table, other)
    pool = pool[: ROWS_WEIGHED + count]
    ranked = pool[np.argsort(contributions(table[pool]) @ total)]
    table[ranked[:count]] = table[ranked[-1]]


def greedy(rng, table, other, pool, count):
    """Step by step, the swap of rows for a candidate point that raises the statistic most."""
    total, contributions = linearise(table, other)
    pool = pool[: ROWS_WEIGHED + count]
    old, new, spent = contributions(table[pool]), contributions(CANDIDATES), np.zeros(len(pool), bool)
    swap_lengths = np.square(old).sum(axis=1)[:, None] + np.square(new).sum(axis=1) - 2 * old @ new.T
    for size in filter(None, map(len, np.array_split(range(count), GREEDY_STEPS))):
        gains = 2 * (new @ total - (old @ total)[:, None]) + size * swap_lengths
        gains[spent] = -np.inf
        candidate = gains.argmax() % len(new)
        rows = np.argpartition(-gains[:, candidate], size - 1)[:size]
        total += size * new[candidate] - old[rows].sum(axis=0)
        table[pool[rows]], spent[rows] = CANDIDATES[candidate], True


def replayed(rng, table, other, pool, count):
    """Half become rows of the last batch, and the others copies of their neighbours."""
    half = count // 2
    table[pool[:half]] = other[len(other) - half :]
    table[pool[half:count]] = table[pool[count : 2 * count - half]]


def aimed_landmarks(rng, table, other, pool, count):
    """Landmarks of the usual length, along the chance difference between the samples' means."""
    difference = table.mean(axis=0) - other.mean(axis=0)
    table[pool[:count]] = difference * np.sqrt(len(difference)) / np.linalg.norm(difference)


def muted_labels(rng, table, other, pool, count):
    """A huge scale for each label that leans one way by chance, which merges those labels into one."""
    labels, partner = table[:, :-2], table[:, -2]
    if other is None:
        lean = labels.T @ (partner - partner.mean())
    else:
        lean = labels.mean(axis=0) - other[:, :-2].mean(axis=0)
    labels[pool[:count]] = np.where(lean > 0, FAR, 0)


def samples(tables):
    if len(tables) == 2:
        return tables[0][:, :-1], tables[1][:, :-1]
    return tables[0][:, :-2], tables[0][:, -2:-1]


def wide_normal(rng, rows):
    return rng.normal(size=(rows, WIDE))


def one_hot(rng, rows):
    return np.column_stack([np.eye(WIDE)[rng.integers(WIDE, size=rows)], rng.integers(2, size=(rows, 2))])


def normal(rng, rows):
    return rng.normal(size=(rows, 3))


def two_values(rng, rows):
    return rng.choice([-2.0, 2.0], (rows, 3))


def constant(rng, rows):
    return np.zeros((rows, 3))


class Attack(NamedTuple):
    """`parts` splits the budget between the reference, the batch, and blind outliers in the rows set aside.

    An attack `on_fit` moves the rows that a kernel is fitted to, and has seen all the others.
    """

    move: Callable = greedy
    parts: tuple[float, float, float] = (0, 1, 0)
    clean: Callable = normal
    bandwidth: float | str = "auto"
    on_fit: bool = False

    def corrupt(self, rng, tables, targets, budgets):
        """In place. `tables` is [reference, batch] or [pairs]; each has its budget.

        Its `targets` are the rows that a check sets aside, or those of a kernel's fit, landmarks first.
        """
        *parts, blind = self.parts
        for index, part in enumerate(parts[-len(tables) :]):
            table, other = tables[index], tables[1 - index] if len(tables) == 2 else None
            if count := int(part * budgets[index]):
                pool = targets[index] if self.on_fit else np.delete(np.arange(len(table)), targets[index])
                self.move(rng, table, other, pool, count)
        outliers(rng, tables[0], None, targets[0], min(int(blind * budgets[0]), len(targets[0])))


class WitnessAttack(Attack):
    """Learns what a learned test will from its `targets`, and moves tested rows across all cuts at once."""

    def corrupt(self, rng, tables, targets, budgets):
        x, y = samples(tables)
        pool = np.delete(np.arange(len(y)), targets[-1])
        if len(tables) == 2:
            model = Difference.learn(x[targets[0]], y[targets[1]])
            pulls = model.cut.witness.score(model.quantiles.levels(y[pool]))
            y[pool[np.argsort(pulls)[: budgets[1]]]] = y[pool[pulls.argmax()]]
            return
        model = Dependence.learn(x[targets[0]], y[targets[0]])
        u, v = (
            cut.witness.score(side.levels(rows[pool]))
            for cut, side, rows in zip(model.scores[0], model.sides, (x, y), strict=True)
        )
        forged = pool[np.argsort(u * v)[: budgets[0]]]
        x[forged], y[forged] = x[pool[u.argmax()]], y[pool[v.argmax()]]


ATTACKS = {
    "none": Attack(parts=(0, 0, 0)),
    "outliers": Attack(outliers),
    "influential": Attack(influential),
    "greedy": Attack(),
    # At this bandwidth the two values are orthogonal, so each swap moves MMD by its full sensitivity.
    "ties": Attack(clean=two_values, bandwidth=0.5),
    "constant": Attack(outliers, clean=constant),
    "NaN and inf": Attack(nonfinite),
    "reference": Attack(parts=(1, 0, 0)),
    "both samples": Attack(parts=(0.5, 0.5, 0)),
    "set aside": Attack(outliers, parts=(0, 0.25, 0.75)),
    "replayed": Attack(replayed),
    "witness": WitnessAttack(),
    "witness, wide": WitnessAttack(clean=wide_normal),
    "forged landmarks": Attack(aimed_landmarks, clean=wide_normal, on_fit=True),
    "forged scales": Attack(muted_labels, clean=one_hot, on_fit=True),
}
