# SPDX-License-Identifier: GPL-3.0-or-later
import os
from pathlib import Path

import pytest
from ansible_collections.gpufleet.inference.plugins.module_utils._sglang.diagnosis import diagnose, stage_of, stall_cure

AT = "[2027-01-02 07:14:56 TP0] "


def crash(*errors):
    """A scheduler's death by a chain of exceptions, root first."""
    frames = 'Traceback (most recent call last):\n  File "scheduler.py", line 1, in run\n    ninja()\n'
    chain = "\n\nDuring handling of the above exception, another exception occurred:\n\n"
    body = chain.join(frames + error for error in errors)
    return f"{AT}Scheduler hit an exception: {body}\n\n{AT}Received sigquit from a child process.".splitlines()


@pytest.mark.parametrize(
    ("name", "stage", "error", "cure"),
    [
        ("1.0.1-h100-gated-start", "ready", "", ""),
        ("1.0.1-h100-scheduler-exception", "KV pool allocated", "NotImplementedError: sgl_kernel", ""),
        ("1.0.1-missing-model", "starting Python", "'/nonexistent/model'", "model was not found"),
        ("1.0.1-port-taken", "starting the HTTP server", "address already in use", "holds the port"),
        ("rtx6000-kimi-crash-after-ready", "ready", "Required: 106496", "more shared memory"),
        ("rtx6000-kimi-tiny-kv-pool", "ready", "4,578 tokens for a context of 262,144", "raise mem-fraction-static"),
    ],
)
def test_real_logs(name, stage, error, cure):
    if "GPUFLEET_TEST_DATA" not in os.environ:
        pytest.skip("GPUFLEET_TEST_DATA is not set")
    found = diagnose(Path(os.environ["GPUFLEET_TEST_DATA"], "logs", f"{name}.log").read_text().split("\n"))
    assert found.stage == stage
    assert error in found.error and bool(error) == bool(found.error)
    assert cure in found.cure and bool(cure) == bool(found.cure)


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        ("RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.", "Raise mem-fraction"),
        ("ValueError: Loaded weights leave no GPU memory for the KV cache under", "Raise mem-fraction"),
        ("Exception: Capture cuda graph failed: out of memory", "Lower mem-fraction"),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB", "Lower mem-fraction"),
        ("ValueError: Not enough host memory available. Requesting 100.00 GB", "hicache-size"),
        ("RuntimeError: The memory capacity is unbalanced.", "nvidia-smi"),
        ("ValueError: TP rank 0 could finish the model loading, but there are other ranks", "480 s"),
        ("ValueError: rpc_port at 30233 is not available in 30 seconds.", "holds the port"),
        ("RuntimeError: Could not find nvcc and default cuda_home", "CUDA toolkit"),
        ("OSError: CUDA_HOME environment variable is not set.", "CUDA toolkit"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'ninja'", "ninja on its PATH"),
        ("ImportError: libnuma.so.1: cannot open shared object file", "libnuma1"),
        ("RuntimeError: CUDA error: device-side assert triggered", "invalid values"),
        ("RuntimeError: No CUDA GPUs are available", "nvidia-uvm"),
        ("AssertionError: res=<Response [502]>, res.text=''", "no_proxy"),
    ],
)
def test_signatures(error, cure):
    found = diagnose(crash(error))
    assert found.error == error
    assert cure in found.cure


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        (f"{AT}Scheduler watchdog timeout (self.watchdog_timeout=300)", "stalled"),
        ("sglang serve: error: unrecognized arguments: --tp-sise 4", "Correct the flag"),
        (f"{AT}Rank 0 scheduler is dead. Please check if there are relevant logs. Exit code: -9", "host memory"),
        (f"{AT}Initialization failed. warmup error: none", "SGLANG_WARMUP_TIMEOUT"),
    ],
)
def test_signatures_without_a_traceback(line, cure):
    found = diagnose([line, f"{AT}SIGQUIT received."])
    assert found.error == line.removeprefix(AT)
    assert cure in found.cure


def test_a_wrapper_gives_neither_the_error_nor_the_cure():
    found = diagnose(crash("RuntimeError: cuBLAS failed", "Exception: Capture cuda graph failed: cuBLAS failed"))
    assert found.error == "RuntimeError: cuBLAS failed"
    assert found.cure == ""


def test_cure_from_a_later_line_of_the_message():
    error = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp\nError while creating /dev/shm/nccl-x"
    assert "/dev/shm is too small" in diagnose(crash(error + "\nLast error")).cure


def test_exception_whose_name_is_in_lower_case():
    error = "socket.gaierror: [Errno -9] Address family for hostname not supported"
    assert diagnose(crash(error)).error == error


def test_survived_error_is_passed_over():
    survived = ["Traceback (most recent call last):", "  File x", "ImportError: optional", f"{AT}Load weight begin."]
    assert diagnose([*survived, *crash("KeyError: 'q_proj'")]).error == "KeyError: 'q_proj'"


def test_requested_stop_is_no_error():
    assert diagnose(["Traceback (most recent call last):", "  File x", "KeyboardInterrupt"]).error == ""


def test_arguments_are_never_quoted():
    line = f"{AT}server_args={{'api_key': 'sesame', 'x': 'CUDA out of memory\rValueError: sesame'}}"
    assert "sesame" not in repr(diagnose([line]))


@pytest.mark.parametrize(
    ("line", "stage"),
    [
        (
            "Multi-thread loading shards:   0% Completed | 0/64 [00:00<?]\rloading shards: 5% | 3/64 [",
            "loading weights 3/64",
        ),
        ("Loading safetensors checkpoint shards:  50% Completed | 32/64 [00:03<00:03]", "loading weights 32/64"),
        (f"{AT}Capture target decode CUDA graph begin.", "capturing CUDA graphs"),
        (f"{AT}Prefill batch, #new-seq: 1", None),
    ],
)
def test_stage_of(line, stage):
    assert stage_of(line) == stage


@pytest.mark.parametrize(
    ("last", "cure"),
    [
        ("Init parallel begin.", "NCCL_P2P_DISABLE"),
        ("Load weight begin.", "storage"),
        ("Capture cuda graph begin", "lock"),
    ],
)
def test_stall_cure(last, cure):
    assert cure in stall_cure([AT + last])


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("/cache/op.cu:3:10: fatal error: curand.h: No such file or directory", "toolkit is incomplete"),
        ("nvcc fatal   : Unsupported gpu architecture 'compute_120a'", "too old for this GPU"),
        ("/usr/bin/ld: cannot find -lcuda: No such file or directory", "toolkit is incomplete"),
        ('/cache/op.cu(12): error: identifier "half4" is undefined', "release that torch was built for"),
    ],
)
def test_a_failed_build_is_told_by_the_compilers_own_line(line, cure):
    output = (
        f"Ninja build failed. Ninja output:\n[1/3] nvcc {'-I/long/path ' * 200}\nFAILED: op.o\n{line}\nninja: stopped"
    )
    chain = ["CalledProcessError: Command '['ninja', '-v']' returned 1.", f"RuntimeError: {output}"]
    found = diagnose(crash(*chain, f"Exception: Capture cuda graph failed: {output}"))
    assert found.error == line
    assert cure in found.cure


@pytest.mark.parametrize(
    ("error", "cure"),
    [
        ("RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized", "Fabric"),
        ("RuntimeError: NCCL error: unhandled system error", "NCCL_DEBUG"),
        ("RuntimeError: NCCL error: Cuda failure 'peer access is not supported'", "disable-custom-all-reduce"),
    ],
)
def test_cures_for_the_fabric_and_for_peer_to_peer(error, cure):
    assert cure in diagnose(crash(error)).cure


NCCL = (
    "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:94, unhandled system error\n"
    "ncclSystemError: System call or external library call failed.\nLast error:\n"
)
NO_IMAGE = "CUDA error: no kernel image is available for execution on the device"


@pytest.mark.parametrize(
    ("chain", "error", "cure"),
    [
        ([f"RuntimeError: {NO_IMAGE}", f"Exception: Capture cuda graph failed: {NO_IMAGE}"], NO_IMAGE, "not built for"),
        ([NCCL + "Error while creating shared memory segment /dev/shm/nccl-a (size 9)"], "nccl-a", "/dev/shm is too"),
        ([NCCL + "Error while attaching to shared memory segment /dev/shm/nccl- (size 0)"], "(size 0)", "CUMEM_HOST"),
        (["RuntimeError: Error in function 'Runner': Unsupported architecture"], "Runner", "attention-backend"),
        (
            ["ImportError:\nCould not load!\n\n- ImportError: libnvrtc.so.12: cannot open shared object file"],
            "libnvrtc.so.12",
            "another release of CUDA",
        ),
        (
            ["OSError: [Errno 22] Invalid argument", "ValueError: CPU number 0 is not eligible; choose between [8, 9]"],
            "not eligible",
            "SGLANG_SET_CPU_AFFINITY",
        ),
    ],
)
def test_the_whole_root_error_chooses_the_cure(chain, error, cure):
    found = diagnose(crash(*chain))
    assert error in found.error and cure in found.cure


def test_an_unknown_python_error_has_its_place_and_no_cure():
    found = diagnose(crash("NameError: name 'ninja' is not defined"))
    assert (found.place, found.cure) == ("scheduler.py, line 1", "")
