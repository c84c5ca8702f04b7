"""The options of a test, checked once."""

import math
import numbers
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from dc_dask.kernel_tests.arithmetic.kernels import KERNELS
from dc_dask.kernel_tests.arithmetic.scales import Bandwidth

METHODS = ("auto", "exact", "grouped", "nystrom")
MARGINS = ("published", "sharp")
NULLS = ("same_distribution", "independent")

MAX_PERMUTATIONS = 100_000
MAX_ROBUSTNESS = 2**53  # a float counts no further
SEED_BITS = 128


@dataclass(frozen=True)
class Kernel:
    name: str
    bandwidth: Bandwidth


@dataclass(frozen=True)
class Options:
    """What every test takes."""

    robustness: int
    alpha: float
    permutations: int
    seed: int
    progress: bool

    @classmethod
    def checked(cls, *, robustness: Any, alpha: Any, permutations: Any, seed: Any, progress: bool) -> Options:
        if not 0 < _real("alpha", alpha) < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {alpha}.")
        return cls(
            robustness=_count("robustness", robustness, 0, MAX_ROBUSTNESS),
            alpha=float(alpha),
            permutations=_count("permutations", permutations, 1, MAX_PERMUTATIONS),
            seed=secrets.randbits(SEED_BITS) if seed is None else _count("seed", seed, 0, math.inf),
            progress=progress,
        )


@dataclass(frozen=True)
class KernelOptions(Options):
    """`kernels` has one entry for MMD, and those of x and y for HSIC. With no `margin` it is a dp test."""

    statistic: Literal["mmd", "hsic"]
    kernels: tuple[Kernel, ...]
    method: str
    margin: str | None

    @property
    def paired(self) -> bool:
        return self.statistic == "hsic"


def kernel_options(
    statistic: Literal["mmd", "hsic"],
    *,
    kernel: Any,
    bandwidth: Any,
    method: Any,
    margin: str | None,
    **common: Any,
) -> KernelOptions:
    sides = 2 if statistic == "hsic" else 1
    names = _for_each_side("kernel", kernel, sides, lambda name: one_of("kernel", name, KERNELS))
    bandwidths = _for_each_side("bandwidth", bandwidth, sides, _bandwidth)
    return KernelOptions(
        **vars(Options.checked(**common)),
        statistic=statistic,
        kernels=tuple(map(Kernel, names, bandwidths, strict=True)),
        method=one_of("method", method, METHODS),
        margin=margin,
    )


def positive(name: str, value: Any) -> float:
    if not 0 < _real(name, value) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value}.")
    return float(value)


def one_of(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Unknown {name} {value!r:.80}. Use one of: {', '.join(map(repr, choices))}.")
    return value


def _real(name: str, value: Any) -> Any:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r:.80}.")
    return value


def _count(name: str, value: Any, least: int, most: float) -> int:
    if not least <= _real(name, value) < math.inf or value != int(value):
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value}.")
    if value > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value:,}.")
    return int(value)


def _bandwidth(value: Any) -> Bandwidth:
    if not isinstance(value, str):
        return positive("bandwidth", value)
    if value != "auto":
        raise ValueError(f"bandwidth must be a positive number or 'auto', not {value!r:.80}.")
    return "auto"


def _for_each_side(name: str, value: Any, sides: int, check: Callable[[Any], Any]) -> list[Any]:
    if not isinstance(value, tuple | list):
        return [check(value) for _ in range(sides)]
    if sides == 1:
        raise ValueError(f"A two-sample test takes one {name} for both samples, not {value!r:.80}.")
    if len(value) != sides:
        raise ValueError(f"{name} must be one value or an (x, y) pair, not {value!r:.80}.")
    return [check(each) for each in value]
