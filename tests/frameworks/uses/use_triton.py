"""Compile a Triton kernel to a cubin, which needs no GPU."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def clear(pointer):
    tl.store(pointer, 0.0)


source = triton.compiler.ASTSource(clear, signature={"pointer": "*fp32"})
assert triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["cubin"]
