# SPDX-License-Identifier: GPL-3.0-or-later
"""SGLang with its real dependencies, on hosts as bare as their templates. The lab has no GPU, so no kernel is run."""

from __future__ import annotations

import shlex
import shutil
from pathlib import Path

import pytest

from lab.deployment import changed
from lab.images import unpacked
from lab.playbooks import host_variable

# Nothing of the lab's own list of wheels.
DEFAULTS = dict.fromkeys(f"sglang_runtime_{name}" for name in ("packages", "no_deps", "wheelhouse"))
SERVICE = {"name": "fresh", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
# Where an index lacks a pin of one of these, the nearest release will do. Any other that it lacks is left out.
NEEDED_TO_IMPORT = ("sgl-deep-gemm", "sglang-kernel")


def relaxed(refusal):
    pins = refusal.partition("the package index lacks ")[2].partition(". Use a source")[0].split(", ")
    names = [pin.partition("==")[0] for pin in pins]
    print(f"Relaxing {pins}")
    return {
        "overrides": [name for name in names if name in NEEDED_TO_IMPORT],
        "excludes": [name for name in names if name not in NEEDED_TO_IMPORT],
    }


def install_old_driver(machine):
    """Debian's real libcuda of branch 550, registered as the role gpu_container registers a node's."""
    folder = machine.host.root / "opt/nvidia-driver/lib"
    folder.mkdir(parents=True)
    (library,) = unpacked("libcuda1").glob("usr/lib/*/nvidia/current/libcuda.so.*.*")
    shutil.copy(library, folder)
    machine.host.shell("echo /opt/nvidia-driver/lib > /etc/ld.so.conf.d/000-driver.conf && ldconfig")


def as_the_unit(machine, service, script, *arguments):
    shutil.copy(script, machine.host.root / "srv")
    environment = machine.environment(service)
    # The service's own variables only make SGLang run on the CPU.
    variables = [f"{name}={value}" for name, value in environment.items() if name not in service["env"]]
    user = machine.unit(service, "User")
    command = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups", "env", "-i", *variables]
    folder = machine.unit(service, "WorkingDirectory")
    command += [machine.argv(service)[0], f"/srv/{script.name}", *arguments]
    output = machine.host.shell(f"cd {folder} && {shlex.join(command)}")
    return [line.split(maxsplit=1) for line in output.splitlines()]


@pytest.mark.parametrize(
    ("system", "version"),
    [
        ("bare-debian13", "0.5.23"),
        ("bare-ubuntu24", "0.5.23"),
        ("bare-debian13", None),
        ("bare-ubuntu24", None),
        ("bare-debian12", None),
        ("bare-ubuntu22", None),
    ],
)
def test_name_and_model_alone_give_a_runtime_that_compiles_kernels(boot, system, version):
    machine = boot(system=system, own_runtimes=True)
    machine.variables = DEFAULTS
    assert machine.infra.run("command -v nvcc || command -v c++ || command -v cargo || ls /usr/local/cuda").failed
    service = changed(SERVICE, version=version)

    refusal = machine.attempt(service).error
    if system == "bare-ubuntu22" and "UV_PYTHON_INSTALL_MIRROR" in refusal:
        pytest.skip("Ubuntu 22.04 needs a Python that uv downloads, and this network does not reach it")
    if not version and "the package index lacks" in refusal:
        service = changed(service, runtime=relaxed(refusal))
        refusal = machine.attempt(service).error
    assert "there is no usable NVIDIA driver here" in refusal

    install_old_driver(machine)
    refusal = machine.attempt(service).error
    assert "the NVIDIA driver is too old: it serves CUDA 12.4" in refusal
    assert "branch 580 or later" in refusal
    assert not machine.infra.file("/var/lib/gpufleet/models").exists

    on_the_cpu = {name: host_variable(f"lab_cpu_{name}", "all") for name in ("args", "env")}
    service = changed(service, model="/lab/models/tiny-plain", **on_the_cpu)
    machine.deploy(service)
    assert not machine.deploy(service).changed
    (runtime,) = machine.host.shell("ls -d /opt/gpufleet/runtimes/*").split()
    assert machine.host.shell("ls /opt/gpufleet/downloads/sdists-*/ | grep -vc CACHEDIR || true").strip() == "0"

    # The sampler, which needs cuRAND, takes minutes. Once for each toolkit is enough.
    wanted = ["quantization", *(["sampling"] if system == "bare-debian13" else [])]
    built = as_the_unit(machine, service, Path(__file__).with_name("compile_kernels.py"), *wanted)
    assert ["deep_gemm", f"{runtime}/cuda"] in built
    modules = [line[1] for line in built if line[0] == "flashinfer"]
    assert [Path(module).stem for module in modules] == wanted
    for module in modules:
        assert "libcudart.so.13" in machine.host.shell(f"readelf -d {module}")
        assert "code=sm_120" in machine.infra.file(str(Path(module).with_name("build.ninja"))).content_string
    assert int(next(line[1] for line in built if line[0] == "triton")) > 0
    assert ["triton-driver", "load_binary"] in built
