"""A kernel as a custom operator, which torch.compile takes into its graph and autograd can differentiate."""

import torch

import cudasnap

SOURCE = """
template <class T> __global__ void square(const T* x, T* y, long long n) {
  long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] * x[i];
}
"""
program = cudasnap.compile(SOURCE)


@torch.library.custom_op("example::square", mutates_args=())
def square(x: torch.Tensor) -> torch.Tensor:
    x = x.contiguous()
    y, n = torch.empty_like(x), x.numel()
    if n:
        program["square", x.dtype](x, y, n, grid=(n + 255) // 256, block=256)
    return y


# While torch traces, it runs this in place of the kernel. The result must have the same strides too.
square.register_fake(lambda x: x.new_empty(x.shape))
square.register_autograd(
    lambda context, gradient: 2 * context.saved_tensors[0] * gradient,
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)


@torch.compile(fullgraph=True)
def loss(x):
    return (square(x) - 1).sum()


x = torch.full((1000,), 2.0, device="cuda", requires_grad=True)
total = loss(x)
total.backward()
assert x.grad.eq(4).all()
print(total.item())  # 3000.0
