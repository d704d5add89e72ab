import json

import numba
import numpy as np
import pytest
from scipy import stats

from bmigym import Subject
from bmigym.core.files import atomic_path
from bmigym.core.rng import normal_pair, uniform
from bmigym.decoders import Decoder


def test_draws_follow_their_laws():
    key, draw = np.uint64(2**63 + 5), numba.njit(lambda k, n: (uniform(k, n), *normal_pair(k, n)))
    uniforms, pairs = np.hsplit(np.array([draw(key, n) for n in range(20_000)]), [1])
    assert stats.kstest(uniforms.ravel(), "uniform").pvalue > 0.01
    assert stats.kstest(pairs.ravel(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(pairs.T)[0, 1]) < 0.03


def test_normal_draws_have_the_right_shape_out_into_the_tails():
    @numba.njit
    def draw(count):
        return np.array([normal_pair(np.uint64(7), n // 2)[n % 2] for n in range(count)])

    values = draw(4_000_000)
    edges = np.r_[-np.inf, np.linspace(-4.4, 4.4, 177), np.inf]
    expected = len(values) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(values, edges)[0], expected).pvalue > 0.01


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")

    def fail():
        with atomic_path(path) as temporary:
            temporary.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_private_file_stays_private_when_it_is_written_again(tmp_path):
    path = tmp_path / "session"
    path.touch(0o600)
    with atomic_path(path) as temporary:
        temporary.write_text("new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_saved_files_that_are_wrong_damaged_newer_or_pickled_are_refused(tmp_path):
    path = tmp_path / "subject.npz"
    Subject.synthetic(4).save(path)
    with pytest.raises(ValueError, match="holds a Subject, not a Decoder"):
        Decoder.load(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match="damaged"):
        Subject.load(path)
    np.savez(path, bmigym_header=json.dumps({"format": 99, "content": None}))
    with pytest.raises(ValueError, match="Upgrade"):
        Subject.load(path)
    np.savez(path, bmigym_header=np.array([print], dtype=object))
    with pytest.raises(ValueError, match="allow_pickle"):
        Subject.load(path)
