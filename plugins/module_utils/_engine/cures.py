# SPDX-License-Identifier: GPL-3.0-or-later
"""Known ways in which SGLang fails, and the likely cure of each."""

from __future__ import annotations

import re

_USEFUL_POOL = 32_768
KV_CURE = "raise mem-fraction-static, use more GPUs, or lower context-length"
_P2P = (
    "Try NCCL_P2P_DISABLE: 1 in env: peer-to-peer over PCIe hangs on some hosts, above all behind an IOMMU. "
    "With several nodes, check that all have started and reach dist-init-addr."
)
_JIT_LOCK = (
    "Look for a lock file that a killed kernel build left under ~/.cache of the service's user (flashinfer, "
    "torch_extensions, sglang); delete it while the service is stopped."
)

# The first match wins, so the specific come before the general.
_CURES = (
    (
        r"unrecognized arguments|ambiguous option|invalid choice|error: argument|error: .*(?:removed|required)",
        "Correct the flag in args: this version of SGLang does not take it as written.",
    ),
    (
        r"Not enough host memory",
        "Lower hicache-size or hicache-ratio: every rank pins a pool of that size, and 10 GiB stay reserved.",
    ),
    (
        r"Not enough memory|leave no GPU memory for the KV cache",
        "The weights leave no room for the KV pool. Raise mem-fraction-static, or use more GPUs or a smaller model.",
    ),
    (
        r"OutOfResources|out of resource: shared memory",
        "A kernel needs more shared memory than this GPU has (101,376 bytes on sm120, such as the RTX PRO 6000). "
        "Use a newer SGLang or another attention-backend; for MoE kernels, supply tuned configs in "
        "SGLANG_MOE_CONFIG_DIR.",
    ),
    (
        r"memory capacity is unbalanced",
        "Another process holds memory on one of the GPUs. Find it with nvidia-smi, and stop it or choose other GPUs.",
    ),
    (
        r"Capture cuda graph failed|CUDA out of memory|OutOfMemoryError|CUDA error: out of memory",
        "Too little GPU memory is left beside the static pool. Lower mem-fraction-static, or the largest batch size "
        "of the CUDA graphs. If it happened while loading weights, use more GPUs.",
    ),
    (
        r"could finish the model loading",
        "One rank loaded more than 480 s behind another. Put the model on faster storage, leave enough RAM to cache "
        "it, and look for an OOM kill in the kernel's log.",
    ),
    (
        r"(?i:address already in use)|is not available in \d+ seconds|EADDRINUSE",
        "Another process holds the port. Find it with `ss -ltnp`, and stop it or choose another port.",
    ),
    (
        r"Could not find nvcc|CUDA_HOME|nvcc.*(?:not found|No such file)|No such file.*nvcc",
        "Kernels are compiled on first use and need nvcc. Install the CUDA toolkit, or set CUDA_HOME in env.",
    ),
    (
        r"(?i:ninja)|Python\.h|Failed to find C compiler",
        "A kernel could not be compiled. The service needs ninja on its PATH, a C++ compiler and Python's headers.",
    ),
    (r"libnuma\.so", "Install the system package libnuma1."),
    (
        r"/dev/shm|shared memory segment",
        "/dev/shm is too small or full. NCCL needs several GB there; check it inside the container.",
    ),
    (
        r"No CUDA GPUs|Found no NVIDIA driver|No accelerator|CUDA unknown error|CUDA driver initialization failed"
        r"|libcuda\.so|invalid device ordinal",
        "The service does not see its GPUs. Check the GPU selection against tp-size, that nvidia-uvm is loaded on "
        "the host, and that the container has every /dev/nvidia* device.",
    ),
    (
        r"driver.* too old|driver version is insufficient|Driver/library version mismatch",
        "The NVIDIA driver does not fit this build of CUDA. Upgrade it, to the same version on host and container.",
    ),
    (r"NCCL error|ncclSystemError|ncclUnhandledCudaError", f"Set NCCL_DEBUG: INFO in env for details. {_P2P}"),
    (
        r"ProxyError|<Response \[(?:403|407|50[234])\]>",
        "The server's warm-up request to itself probably went through a proxy. Add its address to no_proxy in env.",
    ),
    (
        r"Repo id must be in the form|is not a local folder|RepositoryNotFound|Cannot find any model weights",
        "The model was not found. Check the path, and that the service's user can read it.",
    ),
    (r"GatedRepo|gated repo", "The model is gated. Accept its licence on Hugging Face and supply a token."),
    (r"trust_remote_code", "The model brings its own code. If you trust it, set trust-remote-code: true in args."),
    (
        r"SafetensorError|deserializing header",
        "A shard is damaged or incomplete. Download the model again.",
    ),
    (
        r"does not recognize this architecture|has no SGlang implementation|architectures .* are not supported",
        "This version of SGLang does not know the model's architecture. Use a newer one.",
    ),
    (r"is not divisible by|size mismatch", "The model does not split this way. Check tp-size and the draft model."),
    (
        r"watchdog timeout",
        "A forward pass stalled. If it was compiling kernels, raise watchdog-timeout; with several GPUs, "
        "try NCCL_P2P_DISABLE: 1 in env.",
    ),
    (
        r"device-side assert|illegal memory access|probability tensor contains",
        "A kernel computed invalid values. Try another attention or MoE backend, or turn off speculation.",
    ),
    (r"No space left on device", "A disk is full. Check the service's home, where compiled kernels are kept."),
    (r"PermissionError|Read-only file system", "The service's user may not use this path. Grant access or move it."),
    (
        r"ModuleNotFoundError|ImportError|No module named|shared object file|shared libraries",
        "A package or library is missing or of the wrong version. Add it to the runtime.",
    ),
    (
        r"OOM killer|oom-kill|[Ee]xit code:? -9|status=9/KILL",
        "The process was killed, most often for lack of host memory. Check the kernel's log and the container's limit.",
    ),
    (
        r"warmup error|Read timed out",
        "The first request failed. If kernels were compiling, raise SGLANG_WARMUP_TIMEOUT.",
    ),
)

STALL_CURES = (
    ("connecting the ranks", _P2P),
    ("loading weights", "Check that the model's storage still answers, and that the host is not short of memory."),
    ("starting the HTTP server", "Another process may hold the port without answering. Find it with `ss -ltnp`."),
    ("warming up", f"{_JIT_LOCK} If env sets a proxy, add the server's own address to no_proxy."),
    ("ready", "The scheduler is stuck. `py-spy dump` on its process shows where."),
    ("starting Python", "Check that the storage of the runtime and the model still answers."),
    ("", _JIT_LOCK),
)


def cure_for(error: str) -> str:
    return next((cure for pattern, cure in _CURES if re.search(pattern, error)), "")


def pool_is_starved(kv_tokens: int, context: int) -> bool:
    """Many good servers cannot hold one request of full length; none is meant to hold this little."""
    return kv_tokens < min(context // 10, _USEFUL_POOL)


def starved_pool(log: list[str]) -> tuple[str, str]:
    """The error and cure of a server that runs with next to no KV pool, or two empty strings."""
    for line in log:
        found = re.search(r"max_total_num_tokens=(\d+),.* context_len=(\d+)", line)
        if found and pool_is_starved(pool := int(found[1]), context := int(found[2])):
            return f"The KV pool holds only {pool:,} tokens for a context of {context:,}.", f"To enlarge it, {KV_CURE}."
    return "", ""
