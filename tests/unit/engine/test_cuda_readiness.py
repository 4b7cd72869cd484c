# SPDX-License-Identifier: GPL-3.0-or-later
"""The probe in a real interpreter, against stand-ins for libcuda and for torch's version file."""

from __future__ import annotations

import re
import subprocess
import sys

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang import cuda

LIBCUDA = """
#include <stdlib.h>
int cuDriverGetVersion(int *version) { *version = atoi(getenv("DRIVER_CUDA")); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = atoi(getenv("GENERATION")); return 0; }
int cuInit(unsigned flags) { return atoi(getenv("STATUS")); }
"""


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", folder / "libcuda.so.1"], input=LIBCUDA, text=True, check=True)
    return folder


@pytest.fixture
def judge(driver, tmp_path):
    def touch(name, text=""):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    def run(*files, built_for="13.2", has_served=False, flags=(), **variables):
        touch("torch/__init__.py", "raise SystemExit('the probe imported torch')")
        touch("torch/version.py", f"cuda = {built_for!r}")
        for name in ("flashinfer/__init__.py", "bin/ninja", "toolkit/bin/nvcc", *files):
            touch(name)
        env = {"PYTHONPATH": tmp_path, "PATH": tmp_path / "bin", "LD_LIBRARY_PATH": driver, "STATUS": 0}
        env |= {"DRIVER_CUDA": 13000, "GENERATION": 8, "CUDA_HOME": tmp_path / "toolkit", **variables}
        facts = cuda.probe(sys.executable, env={name: str(value) for name, value in env.items() if value is not None})
        return cuda.judge(facts, dict(flags), has_gpus=False, has_served=has_served)

    return run


def test_a_driver_serves_every_release_of_its_major_version(judge):
    assert judge() == []


def test_a_driver_that_is_too_old_is_refused_with_the_branch_to_install(judge):
    with pytest.raises(Refused, match=r"serves CUDA 12\.8, and this SGLang is built for 13\.2.* branch 580"):
        judge(DRIVER_CUDA=12080)
    assert judge(DRIVER_CUDA=12080, built_for="12.8") == []


@pytest.mark.parametrize(
    ("status", "cure"), [(802, "Fabric Manager"), (803, "libcuda .* version"), (804, "compat"), (999, "nvidia-uvm")]
)
def test_each_failure_of_cuinit_has_its_own_cure(judge, status, cure):
    with pytest.raises(Refused, match=f"error {status}.*{cure}") as refusal:
        judge(STATUS=status)
    assert bool(re.search("open to this user", str(refusal.value))) == (status == 999)


def test_the_compiler_in_nvidias_wheels_does_not_count_as_a_toolkit(judge, tmp_path):
    with pytest.raises(Refused, match=r"finds no .*/nowhere/bin/nvcc\. Install the CUDA toolkit"):
        judge("nvidia/cu13/bin/nvcc", CUDA_HOME=tmp_path / "nowhere")


def test_the_toolkit_is_looked_for_as_flashinfer_does(judge, tmp_path):
    assert judge(CUDA_HOME=None, CUDA_PATH=tmp_path / "toolkit") == []
    assert judge("bin/nvcc", CUDA_HOME=None) == []
    with pytest.raises(Refused, match="finds no"):
        judge("bin/nvcc", CUDA_HOME=tmp_path / "nowhere")


def test_a_missing_toolkit_is_only_pointed_out_where_a_server_may_do_without(judge):
    assert "finds no" in judge(CUDA_HOME="/nowhere", has_served=True)[0]
    assert "finds no" in judge("flashinfer_jit_cache/__init__.py", CUDA_HOME="/nowhere")[0]


def test_without_flashinfers_sampler_only_deep_gemm_insists_on_a_toolkit(judge):
    options = {"CUDA_HOME": "/nowhere", "flags": {"sampling-backend": ["pytorch"]}}
    assert "finds no" in judge("deep_gemm/__init__.py", **options)[0]
    with pytest.raises(Refused, match="finds no"):
        judge(GENERATION=9, **options)


def test_ninja_is_looked_for_on_the_units_path(judge):
    assert "ninja" in judge(PATH="/nowhere")[0]


def test_a_missing_driver_matters_only_to_a_build_for_cuda():
    facts = {"load_error": "libcuda.so.1: cannot open shared object file"}
    assert cuda.judge(cuda.Facts(**facts), {}, has_gpus=False, has_served=False) == []
    with pytest.raises(Refused, match="no usable NVIDIA driver"):
        cuda.judge(cuda.Facts("13.0", **facts), {}, has_gpus=False, has_served=False)
