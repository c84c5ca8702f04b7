"""Nothing that befalls the cache of compiled code stops a function from running."""

import resource
import signal
import subprocess
import sys

import numba
import pytest

from dc_dask.stats.jit import jit


def double(value):
    return 2 * value


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def cache_hits():
    """Compiles afresh, as a new process would."""
    compiled = jit(double)
    assert compiled(21) == 42
    return sum(compiled.stats.cache_hits.values())


DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "junk": lambda data: b"junk" * 100,
    "a hole": lambda data: data[: len(data) // 3] + bytes(64) + data[len(data) // 3 + 64 :],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_is_replaced(cache, suffix, damage):
    assert cache_hits() == 0
    (path,) = cache.rglob(f"*.{suffix}")
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [cache_hits(), cache_hits()] == [0, 1]


@pytest.mark.parametrize("room", [0, 1000])
def test_a_full_disk_only_loses_the_cache(cache, room):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        hits = [cache_hits(), cache_hits()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [*hits, cache_hits(), cache_hits()] == [0, 0, 0, 1]


def test_cached_code_runs_without_the_compiler():
    script = (
        "import sys, numpy; from dc_dask.stats.tallies import scramble\n"
        "print(scramble(numpy.ones(1, 'u8'))[0], 'numba.np.arraymath' in sys.modules)"
    )
    first, second = (subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2))
    assert second.split() == [first.split()[0], "False"]
