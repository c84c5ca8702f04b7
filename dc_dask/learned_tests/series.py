"""Expands rows in cosines of their columns' ranks, and in products of those for pairs of columns.

A *block* is a set of these features in which an effect may lie: one feature, the first terms of a column or
of a pair, or the first terms of all columns.
"""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from dc_dask.kernel_tests.arithmetic.arrays import Indices, Singles
from dc_dask.learned_tests.levels import Levels, level_shares, look_up, middle_ranks
from dc_dask.stats.arrays import Floats
from dc_dask.stats.tallies import LEVELS

COLUMN_TERMS = (1, 2, 4, 8, 16)
PAIR_TERMS = (1, 2, 4, 6)
WHOLE_TERMS = (1, 2)
# A term that hardly varies, as on a rare flag, is not scaled up further: a few rows would then outweigh all.
_LEAST_SPREAD = 0.25
_NO_SPREAD = 1e-4


@dataclass(frozen=True)
class Shape:
    """The features of `width` columns: each one's `terms`, then `pair_terms`² products for each pair.

    Attributes:
        members: A line for each block, with 1 for its features.
        log_priors: How likely an effect is to lie in each block. Smooth ones are favoured.
        is_whole: Whether a block spans all columns.
    """

    width: int
    terms: int
    pair_terms: int
    pairs: Indices
    members: sparse.csr_array
    log_priors: Floats
    is_whole: NDArray[np.bool_]

    @property
    def features(self) -> int:
        return self.members.shape[1]

    @property
    def sizes(self) -> Indices:
        return np.diff(self.members.indptr)

    def features_of(self, block: int) -> Indices:
        return self.members.indices[self.members.indptr[block] : self.members.indptr[block + 1]]

    def split(self, values: Floats) -> tuple[Floats, Floats]:
        """A value for each feature, as column × term and as pair × term × term."""
        own, products = np.split(values, [self.width * self.terms])
        return own.reshape(self.width, -1), products.reshape(len(self.pairs), *[self.pair_terms] * 2)

    def by_column(self, values: Floats) -> Floats:
        """The largest value among the features that each column is part of."""
        own, products = self.split(values)
        largest = own.max(axis=1)
        np.maximum.at(largest, self.pairs, products.max(axis=(1, 2), initial=0)[:, None])
        return largest


@lru_cache(maxsize=16)
def shape_of(width: int, most_features: int) -> Shape:
    """As many terms as fit, and at least one for each column."""
    count = math.comb(width, 2)
    fitting = [terms for terms in PAIR_TERMS if count * terms**2 + width * 2 * terms <= most_features]
    pair_terms = max(fitting, default=0) if count else 0
    room = most_features - count * pair_terms**2
    terms = max((terms for terms in COLUMN_TERMS if width * terms <= room), default=1)
    pairs = np.array(list(itertools.combinations(range(width), 2)) if pair_terms else [], int).reshape(-1, 2)
    own = np.arange(width * terms).reshape(width, terms)
    products = own.size + np.arange(len(pairs) * pair_terms**2).reshape(len(pairs), pair_terms, pair_terms)

    def of_pairs(size: int) -> Indices:
        parts = (own[pairs, :size], products[:, :size, :size])
        return np.hstack([part.reshape(len(pairs), -1) for part in parts])

    # Each kind of block has the same prior. Within it, each set of blocks has the weight that is given.
    kinds = [
        [(own[:, [term]], 1 / (term + 1)) for term in range(terms)],
        [(own[:, :size], 1.0) for size in COLUMN_TERMS[1:] if size <= terms],
        [(products[:, i, [j]], 1 / ((i + 1) * (j + 1)) ** 2) for i, j in np.ndindex(pair_terms, pair_terms)],
        [(of_pairs(size), 1.0) for size in PAIR_TERMS[1:] if size <= pair_terms],
        [(own[:, :size].reshape(1, -1), 1 / size) for size in WHOLE_TERMS if size <= terms and width > 1],
    ]
    blocks = [block for kind in kinds for lines, _ in kind for block in lines]
    priors = np.concatenate(
        [
            np.full(len(lines), weight / len(lines) / sum(each for _, each in kind))
            for kind in kinds
            for lines, weight in kind
        ]
    )
    starts = np.cumsum([0, *map(len, blocks)])
    members = sparse.csr_array((np.ones(starts[-1], np.float32), np.concatenate(blocks), starts))
    is_whole = np.arange(len(blocks)) >= len(blocks) - len(kinds[-1])
    return Shape(width, terms, pair_terms, pairs, members, np.log(priors / priors.sum()), is_whole)


@dataclass(frozen=True)
class Surface:
    """A score that adds up a table for each of some columns, and one for each of some pairs."""

    singles: Indices
    single_tables: Floats
    pairs: Indices
    pair_tables: Floats

    @property
    def columns(self) -> Indices:
        widest_first = self.singles[np.argsort(-self.single_tables.std(axis=1), kind="stable")]
        return np.append(np.setdiff1d(self.pairs, self.singles), widest_first)

    def score(self, levels: Levels) -> Floats:
        total = np.zeros(levels.shape[1])
        for column, table in zip(self.singles, self.single_tables, strict=True):
            total += table.take(levels[column])
        for (first, second), table in zip(self.pairs, self.pair_tables, strict=True):
            total += table[levels[first], levels[second]]
        return total


@dataclass(frozen=True)
class Series:
    """`basis` is column × level × term. A column's terms are uncorrelated in the rows that fitted them."""

    shape: Shape
    basis: Singles

    @classmethod
    def fit(cls, levels: Levels, most_features: int) -> Self:
        shape, shares = shape_of(len(levels), most_features), level_shares(levels).astype(np.float32)
        angles = np.pi * middle_ranks(shares)
        units, spreads = np.ones((shape.width, shape.terms + 1, LEVELS), np.float32), []
        for term in range(1, shape.terms + 1):  # Gram–Schmidt, since ties make the cosines overlap
            wave, earlier = math.sqrt(2) * np.cos(term * angles), units[:, :term]
            wave -= ((earlier @ (wave * shares)[..., None]).mT @ earlier)[:, 0]
            spreads.append(np.sqrt((wave**2 * shares).sum(axis=1, keepdims=True)))
            units[:, term] = wave / np.where(spreads[-1] > _NO_SPREAD, spreads[-1], np.inf)
        shrunk = units[:, 1:] * np.minimum(np.stack(spreads, axis=1) / _LEAST_SPREAD, 1)
        return cls(shape, np.ascontiguousarray(shrunk.mT))

    def features(self, levels: Levels) -> Singles:
        """Rows × features, each with a mean of zero."""
        own, rows = look_up(self.basis, levels).transpose(1, 0, 2), levels.shape[1]
        first, second = (own[:, side, : self.shape.pair_terms] for side in self.shape.pairs.T)
        products = first[..., :, None] * second[..., None, :]
        features = np.hstack([own.reshape(rows, -1), products.reshape(rows, -1)])
        return features - features.mean(axis=0)

    def surface(self, coefficients: Floats) -> Surface:
        """The score with these coefficients on the features."""
        own, products = self.shape.split(coefficients.astype(np.float64))
        singles, used = np.flatnonzero(own.any(axis=1)), products.any(axis=(1, 2))
        first, second = (self.basis[side, :, : self.shape.pair_terms] for side in self.shape.pairs[used].T)
        single_tables = (self.basis[singles] @ own[singles, :, None])[..., 0]
        return Surface(singles, single_tables, self.shape.pairs[used], first @ products[used] @ second.mT)


def block_squares(squares: Singles, x: Shape, y: Shape) -> Singles:
    """Sums over each block of x and each of y."""
    return (y.members @ (x.members @ squares).T).T


def surprise(ratios: NDArray[Any], freedom: NDArray[Any]) -> NDArray[Any]:
    """About −log of the chance that a χ² with these degrees of freedom is so many times its mean."""
    ratios = np.maximum(ratios, 1)
    return freedom / 2 * (ratios - 1 - np.log(ratios))
