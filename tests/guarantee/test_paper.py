"""examples/paper_experiments.py. The crossings quoted here are those of the paper's published curves."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from dc_dask import dchsic, dcmmd, dphsic, dpmmd
from examples import paper_experiments as paper

FIRST_REJECTED = {
    ("mmd_synthetic", 200): 500,
    ("mmd_synthetic", 500): 1100,
    ("mmd_synthetic", 800): 1700,
    ("hsic_synthetic", 25): 150,
    ("hsic_synthetic", 50): 325,
    ("hsic_synthetic", 100): 900,
}


def test_the_quick_mode_turns_where_the_paper_does_and_resumes(cluster, tmp_path, capsys):
    overlay = tmp_path / "overlay.csv"
    overlay.write_text("experiment,test,r,corrupted,rejection_rate\nmmd_synthetic,dc,200,500,1\n")
    arguments = ["--quick", "--output", str(tmp_path), "--scheduler", cluster.scheduler_address]
    paper.main(arguments)
    curves = pd.read_csv(tmp_path / "curves.csv")
    rejected = curves.query("test == 'dc' and rejection_rate == 1").groupby(["experiment", "r"])["corrupted"]
    for (name, robustness), first in FIRST_REJECTED.items():
        grid = paper.EXPERIMENTS[name].grids[robustness]
        assert abs(grid.index(rejected.min()[name, robustness]) - grid.index(first)) <= 1
    assert curves.query("test == 'plain' and corrupted > 0")["rejection_rate"].eq(1).all()
    assert (tmp_path / "paper.png").read_bytes().startswith(b"\x89PNG")

    runs = (tmp_path / "runs-grouped.csv").read_text()
    paper.main([*arguments, "--paper", str(overlay)])
    assert (tmp_path / "runs-grouped.csv").read_text() == runs
    assert "crossing (paper)" in capsys.readouterr().out


@pytest.mark.parametrize(("dc", "dp"), [(dcmmd, dpmmd), (dchsic, dphsic)])
def test_one_plain_run_gives_the_verdicts_of_the_robust_tests(dc, dp):
    x = np.repeat([0.0, 5.0], 50)
    y = x + 5 * (dc is dcmmd)
    verdicts = set()
    for seed, robustness in enumerate([1, 2, 3, 4, 5] * 2):
        options = {"bandwidth": 1.0, "seed": seed}
        plain, more = dc(x, y, 0, **options), robustness**2
        assert (plain.max_robustness >= robustness) == dc(x, y, robustness, **options).reject
        assert paper.dp_rejects(plain, more, seed) == dp(x, y, more, **options).reject
        verdicts.add(paper.dp_rejects(plain, more, seed))
    assert verdicts == {True, False}


def test_the_folder_and_the_matrix_give_the_same_reviews(tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "imdbEr.txt").write_text("0.1\n-3\n2.5\n2.6\n")
    (tmp_path / "train" / "labeledBow.feat").write_text("9 0:4 3:2\n7 0:1 2:5\n1 1:3 3:1\n4 1:1\n")
    matrix = sparse.csr_array(np.array([[2, 0], [0, 0], [1, 3], [0, 1]], np.uint8))
    sparse.save_npz(tmp_path / "reviews.npz", matrix)
    for path in (tmp_path, tmp_path / "reviews.npz"):
        assert [side.toarray().tolist() for side in paper.load_reviews(path)] == [[[2, 0]], [[1, 3], [0, 1]]]


@pytest.mark.parametrize("name", ["mmd_imdb", "hsic_imdb"])
def test_the_review_experiments_corrupt_the_rows_that_they_say(name, tmp_path):
    sparse.save_npz(tmp_path / "reviews.npz", sparse.csr_array(np.ones((6000, 40), np.uint8)))
    x, y = paper.EXPERIMENTS[name].draw(np.random.default_rng(0), 100, tmp_path / "reviews.npz")
    assert (y != 1).any(axis=1).sum() == 100
    assert (x != 1).any(axis=1).sum() == (100 if name == "hsic_imdb" else 0)


def test_more_runs_go_to_the_points_around_a_crossing():
    curves = pd.DataFrame({"corrupted": [0, 10, 20, 30], "rejection_rate": [0, 0.1, 0.4, 0.8]})
    assert paper.crossing(curves) == pytest.approx(22.5)
    assert np.isnan(paper.crossing(curves[:3]))
    assert paper.near_crossings(curves.assign(experiment="e", r=1, test="dp")) == {
        ("e", 0),
        ("e", 20),
        ("e", 30),
    }
