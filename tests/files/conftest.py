import pytest

from dc_dask.sources import arrow
from dc_dask.sources.files import jsonl, lines, parquet


@pytest.fixture
def tiny_pieces(monkeypatch):
    """Sizes scaled down, so that files of a few kilobytes are cut as files of gigabytes are."""
    monkeypatch.setattr(lines, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(lines, "HEAD_BYTES", 500)
    monkeypatch.setattr(lines, "LOOKAHEAD_BYTES", 500)
    monkeypatch.setattr(lines, "LARGEST_UNCUT_BYTES", 8000)
    monkeypatch.setattr(jsonl, "STRETCH_BYTES", (1000, 200))
    monkeypatch.setattr(arrow, "PIECE_BYTES", 4000)
    monkeypatch.setattr(parquet, "LARGEST_GROUP_BYTES", 16_000)
