"""Kernels work without a cache, without Numba's undocumented names, and under NUMBA_DISABLE_JIT."""

import errno
import os
import subprocess
import sys

import numba
import pytest
from numba.core import caching

import postprob
from postprob_primitives import compilation

DISABLED_JIT_SCRIPT = """
import numba, postprob
from postprob_primitives import compilation, numerics

def mix_index(index):
    return numerics.mix_bits(index)

print(compilation.compile_kernel(mix_index, (numba.int64,))(0), numba.njit(mix_index) is mix_index)
rows = [{"x": k % 3 + 0.5, "colour": "rgb"[k % 3], "label": "ab"[k % 3 > 0]} for k in range(30)]
print(postprob.run(rows, "bayes").decisions["p_a"].to_pylist())
"""


def add_one(number):
    return number + 1


def compile_and_call():
    return compilation.compile_kernel(add_one, (numba.int64,))(41)


def raise_error(error):
    def call_replacement(*arguments):
        raise error

    return call_replacement


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "cache").mkdir(mode=0o700)
    return tmp_path / "cache"


def test_kernel_compiles_if_no_cache_directory_is_writable(monkeypatch):
    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", raise_error(PermissionError()))
    assert compile_and_call() == 42


def test_kernel_compiles_if_the_disk_is_full(cache_directory, monkeypatch):
    monkeypatch.setattr(caching.Cache, "_save_overload", raise_error(OSError(errno.ENOSPC, "full")))
    assert compile_and_call() == 42


def test_cached_kernel_loads_without_the_fast_path_and_compiles_if_damaged(cache_directory, monkeypatch):
    compile_and_call()
    monkeypatch.setitem(sys.modules, "numba.core.compiler_lock", None)
    assert compilation.compile_kernel(add_one, (numba.int64,)).stats.cache_hits
    [index_file] = cache_directory.rglob("*.nbi")
    index_file.write_bytes(b"damaged")
    assert compile_and_call() == 42


def test_cache_directory_that_others_can_write_is_not_used(cache_directory):
    cache_directory.chmod(0o777)
    assert compile_and_call() == 42
    assert not list(cache_directory.rglob("*.nb?"))


def test_disabled_jit_gives_the_same_posteriors_and_applies_to_other_functions():
    command = [sys.executable, "-W", "error", "-c", DISABLED_JIT_SCRIPT]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = [{"x": k % 3 + 0.5, "colour": "rgb"[k % 3], "label": "ab"[k % 3 > 0]} for k in range(30)]
    first_splitmix_output = 0xE220A8397B1DCDAF
    expected = postprob.run(rows, "bayes").decisions["p_a"].to_pylist()
    assert output.splitlines() == [f"{first_splitmix_output} True", str(expected)]
