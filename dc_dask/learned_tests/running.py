"""Takes a learned test from its input to its verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dc_dask.execution.run import single_blas_thread
from dc_dask.kernel_tests.graphs.inputs import open_inputs
from dc_dask.kernel_tests.options import Options
from dc_dask.kernel_tests.sufficiency import refuse_hidden_effect, require_rows
from dc_dask.learned_tests.clusters import cluster_views
from dc_dask.learned_tests.evidence import Evidence, can_reject
from dc_dask.learned_tests.reading import Samples

# The survey gets enough permutations for this many to lie beyond α, within these bounds.
PERMUTATIONS_BEYOND = 5
FEWEST_PERMUTATIONS, MOST_PERMUTATIONS = 500, 2000


@dataclass(frozen=True)
class Verdict:
    """`columns` has positions for both samples together, or for each side of the pairs."""

    reject: bool
    pvalue: float
    max_robustness: int | None
    columns: list[list[int]]


def checked_options(robustness: Any, alpha: Any, seed: Any, progress: bool) -> Options:
    options = Options.checked(
        robustness=robustness, alpha=alpha, permutations=1, seed=seed, progress=progress
    )
    wanted = min(PERMUTATIONS_BEYOND / options.alpha, MOST_PERMUTATIONS)
    return replace(options, permutations=max(math.ceil(wanted), FEWEST_PERMUTATIONS))


def run_test(x: Any, y: Any, groups: Sequence[Any] | None, options: Options, *, paired: bool) -> Verdict:
    first, second = open_inputs(x, y, paired=paired, progress=options.progress)
    samples: Samples = [(first, second)] if paired else [(first,), (second,)]
    views = [samples] if groups is None else cluster_views(samples, groups, options)
    alpha, robustness = options.alpha / len(views), options.robustness
    widths = first.width, second.width
    unit = "row" if groups is None else "cluster"
    sizes = tuple(len(sample[0]) for sample in views[0])
    require_rows(sizes, robustness, partial(can_reject, widths, replace(options, alpha=alpha)), unit)
    with single_blas_thread:
        found = [Evidence.gather(view, options) for view in views]
        best = min(found, key=lambda each: each.pvalue(robustness))
        pvalue = min(1.0, len(views) * best.pvalue(robustness))
        reject = best.pvalue(robustness) <= alpha
        refuse_hidden_effect(reject, max(each.nonfinite for each in found), robustness, unit)
        reach = [most for each in found if (most := each.max_robustness(alpha)) is not None]
        columns = best.columns(robustness, alpha) if reject else [[], []]
    # A view of clusters may have several columns for each of the input's.
    own = [
        list(dict.fromkeys(column % width for column in side))
        for side, width in zip(columns, widths, strict=False)
    ]
    return Verdict(reject, pvalue, max(reach, default=None), own)
