import json
import os
import subprocess
import sys

import numba
import numpy as np
import pytest
from scipy import stats

from bmigym import Subject
from bmigym.core import kernel_cache
from bmigym.core.files import atomic_path
from bmigym.core.rng import normal_pair, uniform
from bmigym.decoders import Decoder


def test_draws_follow_their_laws():
    key = np.uint64(2**63 + 5)
    assert stats.kstest([uniform(key, n) for n in range(20_000)], "uniform").pvalue > 0.01
    pairs = np.array([normal_pair(key, n) for n in range(20_000)])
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


def test_editing_an_indirectly_imported_file_changes_the_cache_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "_ROOT", tmp_path)
    package = tmp_path / "bmigym"
    package.mkdir()
    (package / "top.py").write_text("from bmigym.middle import f\n")
    (package / "middle.py").write_text("from bmigym.bottom import (\n    A,\n)\n")
    fingerprints = set()
    for value in (1, 2):
        (package / "bottom.py").write_text(f"A = {value}\n")
        kernel_cache._read.cache_clear()
        fingerprints.add(kernel_cache._fingerprint.__wrapped__(package / "top.py"))
    assert len(fingerprints) == 2


KERNELS = """
import numba
import numpy as np
from bmigym.core.jit import kernel

@kernel
def square(x):
    return np.full(2, x) @ np.full(2, x / 2)

@kernel
def cube(x):
    return x * square(x)
"""
USE = """
import sys, kernels
kernels.square.compile("(float64,)")
print("scipy.linalg" in sys.modules, kernels.square(3.0), len(kernels.square.stats.cache_hits))
"""


def test_a_cached_kernel_loads_without_scipy_and_still_serves_a_new_caller(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    environment = os.environ | {"BMIGYM_CACHE_DIR": str(tmp_path)}
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
        for script in (USE, USE + "print(kernels.cube(3.0))")
    )
    assert cold.split() == [b"True", b"9.0", b"0"]
    assert warm.split()[1:] == [b"9.0", b"1", b"27.0"]
    if numba.version_info.short <= kernel_cache._NEWEST_TRIED:
        assert warm.startswith(b"False")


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
