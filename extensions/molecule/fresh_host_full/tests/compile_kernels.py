# SPDX-License-Identifier: GPL-3.0-or-later
"""Runs on a host, with a unit's user and environment: builds for sm120 what a server would, and loads no kernel."""

import os
import sys

os.environ["FLASHINFER_CUDA_ARCH_LIST"] = "12.0f"

import deep_gemm.cuda_helpers
import triton
import triton.language as tl
from flashinfer.jit.quantization import gen_quantization_module
from flashinfer.jit.sampling import gen_sampling_module
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.driver import CudaUtils


@triton.jit
def fill(pointer):
    tl.store(pointer + tl.arange(0, 16), 1.0)


print("deep_gemm", deep_gemm.cuda_helpers.find_cuda_home())

for name in sys.argv[1:]:
    module = {"quantization": gen_quantization_module, "sampling": gen_sampling_module}[name]()
    module.build(verbose=False)
    print("flashinfer", module.get_library_path())

source = triton.compiler.ASTSource(fill, {"pointer": "*fp32"})
print("triton", len(triton.compile(source, target=GPUTarget("cuda", 120, 32)).asm["cubin"]))
# This builds Triton's own C module, which needs Python's headers and libcuda.
print("triton-driver", CudaUtils().load_binary.__name__)
