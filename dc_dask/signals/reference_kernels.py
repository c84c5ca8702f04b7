"""Kernel signals against a reference: on each column, on pairs, and on the whole row."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from dc_dask.measures.channels import Channel
from dc_dask.signals import reference_changes as changes
from dc_dask.signals.chunks import in_chunks
from dc_dask.signals.findings import Finding
from dc_dask.signals.judge import Family
from dc_dask.signals.kernels import WHOLE_ROW, ColumnKernels, Kernels, MmdSignal, PairKernels, columns_of
from dc_dask.signals.reference import Comparison, Stacks
from dc_dask.stats.kernel_rule import MakeLaw
from dc_dask.stats.laws import Law, in_canonical_order, mmd_law, row_mmd_law
from dc_dask.summaries import keys

_Measured = tuple[float, float, MakeLaw]
"""A statistic, its typical value under permutation, and its law."""


def kernel_signals(comparison: Comparison, channels: Mapping[int, Channel]) -> Iterator[MmdSignal]:
    """`channels` are those to watch, by their lines in the comparison's levels."""
    layout, allowances = comparison.layout, comparison.reference.allowances

    def signal(
        name: str,
        columns: tuple[str, ...],
        family: Family,
        finding: Callable[[], Finding],
        measured: _Measured,
    ) -> MmdSignal:
        statistic, typical, law = measured
        return MmdSignal(
            name=name,
            columns=columns,
            family=family,
            statistic=statistic,
            sizes=comparison.sizes,
            finding=finding,
            allowance=allowances.get(name, 0.0),
            law=None if allowances else law,  # allowances were learned under the ceiling
            typical=typical,
        )

    for lines in in_chunks(channels):
        subjects = [(channels[line],) for line in lines]
        found = _measure(comparison, ColumnKernels, subjects, comparison.levels.take(lines))
        for (channel,), measured in zip(subjects, found, strict=True):
            name = f"{channel.key}: distribution"
            finding = partial(changes.values_finding, comparison, channel.key, name)
            yield signal(name, (channel.key.column,), Family.COLUMN_KERNELS, finding, measured)
    for lines in in_chunks(range(len(layout.pairs))):
        pairs = [layout.pairs[line] for line in lines]
        both = [(layout.channels[first], layout.channels[second]) for first, second in pairs]
        found = _measure(comparison, PairKernels, both, comparison.tables.take(lines))
        for pair, measured in zip(pairs, found, strict=True):
            name = str(pair)
            finding = partial(Finding.of_pair, pair, name)
            yield signal(name, columns_of(pair), Family.PAIR_KERNELS, finding, measured)
    for block in layout.blocks:
        sides = comparison.batch, comparison.tested
        now, before = (side.states[keys.MOMENTS].values / side.rows for side in sides)
        measured = float(np.linalg.norm((now - before) @ block.whitening)), 0.0, partial(_row_law, comparison)
        finding = partial(Finding.of_rows, WHOLE_ROW)
        yield signal(WHOLE_ROW, columns_of(block.members), Family.ROW_KERNEL, finding, measured)


def _measure(
    comparison: Comparison, kind: type[Kernels], subjects: Sequence[Sequence[Channel]], counts: Stacks
) -> Iterator[_Measured]:
    now, before, usual = (side.reshape(len(subjects), -1) for side in counts)
    kernels = kind(subjects, usual)

    def law(subject: int) -> Law | None:
        return mmd_law(before[subject], now[subject], kernels.features(subject))

    statistics, typical = kernels.mmds(now, before, comparison.sizes)
    laws = (partial(law, subject) for subject in range(len(subjects)))
    return zip(statistics.tolist(), typical.tolist(), laws, strict=True)


def _row_law(comparison: Comparison) -> Law | None:
    if comparison.kept_groups is None:
        return None
    (block,) = comparison.layout.blocks
    groups = comparison.kept_groups[comparison.layout.lines(block.members)]
    return row_mmd_law(block.features(in_canonical_order(groups)), comparison.batch.rows)
