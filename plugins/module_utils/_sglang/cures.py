# SPDX-License-Identifier: GPL-3.0-or-later
"""SGLang is known to fail in these ways, each of which has a likely cure."""

from __future__ import annotations

import re

_USEFUL_POOL = 32_768
KV_CURE = "raise mem-fraction-static, use more GPUs, or lower context-length"
TOOLKIT_CURE = (
    "Install the CUDA toolkit of the release that torch was built for, or name one in env as CUDA_HOME. "
    "A runtime on CUDA 13 or later brings its own, if its index or wheel folder has NVIDIA's cuda-toolkit wheels."
)
_OTHER_LIBCUDA = (
    "The libcuda that was loaded does not match the version of the kernel driver. Take any compat or stubs folder off "
    "LD_LIBRARY_PATH and ld.so.conf, remove a container's own driver, and after an upgrade reboot the node."
)
# The numbers are CUDA's own.
CUDA_ERRORS = {
    34: _OTHER_LIBCUDA,
    802: (
        "A board with NVSwitches needs Fabric Manager. Install nvidia-fabricmanager in the driver's exact version and "
        "start it, on the node if this is a container."
    ),
    803: _OTHER_LIBCUDA,
    804: _OTHER_LIBCUDA,
}
# SGLang's own all-reduce uses peer-to-peer transfers on two GPUs, whatever NCCL is told.
_NO_P2P = "NCCL_P2P_DISABLE: 1 in env, with disable-custom-all-reduce: true in args"
_P2P = (
    f"Try {_NO_P2P}: peer-to-peer over PCIe hangs on some hosts, above all behind an IOMMU. "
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
    *((rf"(?i:error) {number}\b", cure) for number, cure in CUDA_ERRORS.items()),
    (
        r"fatal error: (?:cu|nv|crt/|thrust/)\S*: No such file|cannot find -l(?:cu|nv)|Unsupported gpu architecture"
        r"|toolkit headers are incompatible",
        f"The CUDA toolkit is incomplete, or too old for this GPU. {TOOLKIT_CURE}",
    ),
    (
        r"unsupported GNU version",
        "This CUDA toolkit does not take the host's compiler. Install an older g++, and name it in env as NVCC_CCBIN.",
    ),
    (r"Killed signal terminated", "The compiler ran out of memory. Set MAX_JOBS in env to a small number."),
    (r"Python\.h: No such file", "Install the headers of the runtime's Python, such as python3-dev."),
    (
        r"(?:creating|extend|open|allocate).*(?:/dev/shm|shared memory segment)|/dev/shm.*No space left",
        "/dev/shm is too small or full. NCCL needs several GB there; check it inside the container.",
    ),
    (r"No space left on device", "A disk is full. Check the service's caches, where compiled kernels are kept."),
    (
        r"no kernel image is available|is not compatible with the current PyTorch",
        "These kernels were not built for this GPU. Use a release of SGLang, sgl-kernel and torch that supports it.",
    ),
    (
        r"Unsupported architecture|(?:only supported on|requires) (?:SM|sm_?|compute capability )\d",
        "This kernel does not support the GPU. Choose another attention-backend or moe-runner-backend, such as triton.",
    ),
    (
        r"PTX was compiled with an unsupported toolchain",
        "The CUDA toolkit is newer than the driver. Upgrade the driver, or name an older toolkit in env as CUDA_HOME.",
    ),
    (
        r"CPU number \d+ is not eligible",
        "SGLang pins itself to CPUs that its container lacks. Take SGLANG_SET_CPU_AFFINITY out of env.",
    ),
    (
        r"attaching to shared memory segment .*\(size 0\)",
        "NCCL fails on a NUMA node that has no CPUs or memory for it. Set NCCL_CUMEM_HOST_ENABLE: 0 in env.",
    ),
    (r"Duplicate GPU detected", "Two ranks were given one GPU. Check gpus against tp-size."),
    (r"Too many open files", "Raise the limit of open files: LimitNOFILE under Service in unit."),
    (
        r"greater than the derived context_length",
        "The model or its draft is made for a shorter context. Lower context-length, or set "
        "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN: 1 in env.",
    ),
    (
        r"ninja: build stopped|Ninja build failed",
        "A kernel could not be compiled. Check that the CUDA toolkit is the release that torch was built for, that a "
        "C++ compiler and Python's headers are installed, and that the host had memory and disk to spare.",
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
        r"CUDA out of memory|OutOfMemoryError|(?:CUDA error|graph failed): out of memory"
        r"|(?i:cuda failure).*out of memory|CUBLAS_STATUS_ALLOC_FAILED",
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
        r"Could not find nvcc|CUDA_HOME .*not (?:set|found|exist)|cuda_home is not None"
        r"|nvcc.*(?:not found|No such file)|No such file.*nvcc",
        f"Kernels are compiled on first use and need nvcc. {TOOLKIT_CURE}",
    ),
    (
        r"No such file or directory: 'ninja'|Ninja is required|ninja: (?:command )?not found"
        r"|Failed to find C compiler|c\+\+: (?:command )?not found",
        "A kernel could not be compiled. The service needs ninja on its PATH, a C++ compiler and Python's headers.",
    ),
    (r"libnuma\.so", "Install the system package libnuma1."),
    (
        r"No CUDA GPUs|Found no NVIDIA driver|No accelerator|CUDA unknown error|CUDA driver initialization failed"
        r"|libcuda\.so\S*: cannot open|invalid device ordinal",
        "The service does not see its GPUs. Check the GPU selection against tp-size, that nvidia-uvm is loaded on "
        "the host, and that the container has every /dev/nvidia* device.",
    ),
    (
        r"driver.* too old|driver version is insufficient|Driver/library version mismatch",
        "The NVIDIA driver does not fit this build of CUDA. Upgrade it, to the same version on host and container.",
    ),
    (r"(?i:peer access|peer mapping|p2p\.cc)|Watchdog caught collective", _P2P),
    (r"NCCL error|ncclSystemError|ncclUnhandledCudaError", "Set NCCL_DEBUG: INFO in env, and NCCL will log the cause."),
    (
        r"ProxyError|<Response \[(?:403|407|50[234])\]>",
        "The server's warm-up request to itself probably went through a proxy. Add its address to no_proxy in env.",
    ),
    (
        r"Repo id must be in the form|is not a local folder|RepositoryNotFound|Cannot find any model weights",
        "The model was not found. Check the path, and that the service's user can read it.",
    ),
    (r"GatedRepo|gated repo", "The model is gated. Accept its licence on Hugging Face and supply a token."),
    (
        r"(?:pass|set).{0,40}trust_remote_code",
        "The model brings its own code. If you trust it, set trust-remote-code: true in args.",
    ),
    (
        r"SafetensorError|deserializing header",
        "A shard is damaged or incomplete. Download the model again.",
    ),
    (
        r"does not recognize this architecture|has no SGlang implementation|architectures .* are not supported",
        "This version of SGLang does not know the model's architecture. Use a newer one.",
    ),
    (r"is not divisible by", "The model does not split this way. Choose another tp-size, or ep-size for its experts."),
    (
        r"watchdog timeout",
        f"A forward pass stalled. If it was compiling kernels, raise watchdog-timeout; with several GPUs, "
        f"try {_NO_P2P}.",
    ),
    (
        r"device-side assert|illegal memory access|probability tensor contains",
        "A kernel computed invalid values. Try another attention or MoE backend, or turn off speculation.",
    ),
    (r"PermissionError|Read-only file system", "The service's user may not use this path. Grant access or move it."),
    (
        r"lib(?:nvrtc|cudart|cublas|cudnn|nccl)\S*\.so\S*: cannot open",
        "A package was built for another release of CUDA than torch. Install the build that matches, in the runtime.",
    ),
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
    """Return the error and cure of a server with next to no KV pool, or two empty strings."""
    for line in log:
        found = re.search(r"max_total_num_tokens=(\d+),.* context_len=(\d+)", line)
        if found and pool_is_starved(pool := int(found[1]), context := int(found[2])):
            return f"The KV pool holds only {pool:,} tokens for a context of {context:,}.", f"To enlarge it, {KV_CURE}."
    return "", ""
