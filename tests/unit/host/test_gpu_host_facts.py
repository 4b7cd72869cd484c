# SPDX-License-Identifier: GPL-3.0-or-later
"""What a rollout learns from a stand-in nvidia-smi, and what it keeps clear for a server."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._host import nvidia, processes
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang import resources
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.gate import Gate


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def answer(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    nvidia._first_answer.cache_clear()
    yield answer
    nvidia._first_answer.cache_clear()


def test_a_host_without_nvidia_smi_has_no_gpus_and_no_trouble(nvidia_smi):
    assert (nvidia.gpus(), nvidia.trouble()) == ([], "")


@pytest.mark.parametrize("said", ["Failed to initialize NVML: Unknown Error", "No devices were found"])
def test_a_failing_nvidia_smi_is_not_read_as_no_gpus(nvidia_smi, said):
    nvidia_smi(f"echo {said}; exit 255")
    assert nvidia.trouble() == said


def test_gpus_in_exclusive_mode(nvidia_smi):
    nvidia_smi("printf '0, Default\\n1, Exclusive_Process\\n2, Exclusive_Process\\n'")
    assert nvidia.exclusive(["0", "1"]) == ["1"]


def test_the_gates_port_is_none_that_the_kernel_hands_out():
    first, last = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    if first <= 21000:
        pytest.skip("this machine hands out nearly every port")
    assert not [port for port in (Gate("127.0.0.1").port for _try in range(20)) if first <= port <= last]


def test_tritons_assembler_for_blackwell_counts_as_compiling(tmp_path):
    (tmp_path / "ptxas-blackwell").symlink_to("/bin/sh")
    script = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done; echo; read -r _"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([tmp_path / "ptxas-blackwell", "-c", script], **pipes) as assembler:
        assembler.stdout.readline()
        assert processes.work_of([assembler.pid]).compiling > 0


def test_only_the_segments_of_ended_servers_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "SHARED_MEMORY", tmp_path)
    kept = {f"sgl_shm_mq_{os.getpid()}_0a1b2c3d", "nccl-abc"}
    for name in (*kept, "sgl_shm_mq_99999999_0a1b2c3d"):
        (tmp_path / name).touch()
    resources.remove_segments(os.getuid() + 1)
    assert len(os.listdir(tmp_path)) == 3
    resources.remove_segments(os.getuid())
    assert set(os.listdir(tmp_path)) == kept
