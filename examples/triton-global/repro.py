# A kernel that takes its block size from an annotated global.
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

BLOCK: tl.constexpr = 64


@triton.jit
def double(values):
    at = values + tl.arange(0, BLOCK)
    tl.store(at, tl.load(at) * 2)


triton.compile(ASTSource(double, {"values": "*fp32"}), target=GPUTarget("cuda", 80, 32))
