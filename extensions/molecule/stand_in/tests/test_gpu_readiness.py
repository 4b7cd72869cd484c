# SPDX-License-Identifier: GPL-3.0-or-later
"""What a host's GPUs rule out, with a stand-in for nvidia-smi."""

from __future__ import annotations

from lab.deployment import changed

ONE_GPU = 'case "$*" in *compute_mode*) echo "0, $MODE" ;; *) echo "0, GPU-0a, 00000000:01:00.0, 81559, 80000" ;; esac'


def nvidia_smi(machine, script):
    program = machine.host.root / "usr/local/bin/nvidia-smi"
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)


def test_a_failing_nvidia_smi_is_refused_before_anything_is_fetched(boot, api):
    machine = boot(own_runtimes=True)
    nvidia_smi(machine, "echo 'Failed to initialize NVML: Unknown Error'; exit 255")
    for check in (True, False):
        run = machine.attempt(changed(api, model="org/large"), check=check)
        assert "nvidia-smi lists no GPU: Failed to initialize NVML" in run.error
    assert not machine.infra.file("/opt/gpufleet").exists


def test_a_gpu_that_admits_one_process_gets_a_plain_restart(machine, api):
    nvidia_smi(machine, f"MODE=Exclusive_Process; {ONE_GPU}")
    machine.deploy(api)
    run = machine.deploy(changed(api, args={"label": "new"}))
    assert "GPU 0 is in exclusive-process compute mode" in run.output
    assert "--gated-launch-port" not in machine.argv(api)


def test_a_deployed_service_gains_a_toolkit_at_its_next_restart_and_not_before(boot, api):
    machine = boot(own_runtimes=True)
    service = changed(api, env={"SGLANG_USE_CPU_ENGINE": "1"})
    machine.deploy(service)
    pid = machine.pid(api)
    machine.host.shell(
        "cd /opt/gpufleet/runtimes/*/lib/*/site-packages && mkdir torch && echo \"cuda = '13.0'\" >torch/version.py && "
        "mkdir -p /usr/local/cuda && cd /usr/local/cuda && mkdir bin include lib64 && "
        "touch bin/nvcc include/cuda_runtime.h include/curand.h lib64/libcudart.so && "
        "echo '#define CUDA_VERSION 13000' >include/cuda.h"
    )
    assert not machine.deploy(service).changed
    assert machine.pid(api) == pid
    machine.deploy(changed(service, state="restarted"))
    assert machine.environment(api)["CUDA_HOME"] == "/usr/local/cuda"


def test_shared_memory_goes_with_the_server_that_left_it(serving, api):
    def leave_segment():
        name = f"/dev/shm/sgl_shm_mq_{serving.pid(api)}_0a1b2c3d"
        serving.host.shell(f"touch {name} && chown {serving.unit(api, 'User')} {name}")
        return serving.infra.file(name)

    segment = leave_segment()
    serving.deploy(changed(api, args={"label": "new"}))
    assert not segment.exists
    segment = leave_segment()
    serving.host.shell(f"systemctl stop sglang-{api['name']}")
    assert not segment.exists
