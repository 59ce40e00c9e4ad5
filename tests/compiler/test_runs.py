"""What saves the compiler work must not change what it gives."""

import pytest
from compiler.samples import run

# `runs` gets the options of each run of the compiler.
RUNS = """
        from unittest import mock
        from cudasnap._compiler.miss import compile_uncached
        from cudasnap._compiler.backends.nvrtc import Nvrtc
        from cudasnap._compiler.workers.worker import Worker
        runs, real_run = [], Worker.run
        Worker.run = lambda worker, task, *rest: runs.append(task.options) or real_run(worker, task, *rest)
"""
PLAIN = [
    "__global__ void k(float4* x, dim3 d) { x->x = sinf(x->y) + atomicAdd(&x->z, d.x); __syncthreads(); }",
    'namespace { __device__ int n; } __global__ void k(int* x) { printf("%d", n++); assert(*x); }',
]
NEEDS_THE_WHOLE_HEADER = [
    "__global__ void k(float* x, cudaTextureObject_t t) { *x = tex1Dfetch<float>(t, 0); }",
    "__global__ void k(int* x) { *x = PATCH_LEVEL + sizeof(CUuuid); }",
    "#define JOIN(a, b) a##b\n__global__ void k(int* x) { *x = JOIN(cu, daSuccess); }",
    "__global__ void k(int* x) { *x = cu\\\ndaSuccess; }",
]


def test_minimal_is_passed_only_where_it_changes_nothing(each):
    script = f"""{RUNS}
        for source in {PLAIN!r}:
            for output in ("binary", "ptx"):
                job = cudasnap.Job(source, "k", arch=90, output=output)
                quick = compile_uncached(job)
                assert b"--minimal" in runs[-1]
                with mock.patch.object(Nvrtc, "options_without_headers", return_value=[]):
                    binaries = compile_uncached(job).binary, quick.binary
                # NVRTC 12.4 numbers a comment in PTX by the calls that its process has compiled so far.
                assert len({{re.sub(rb"// callseq \\d+", b"", each) for each in binaries}}) == 1
        runs.clear()
        for source in {NEEDS_THE_WHOLE_HEADER!r}:
            cudasnap.compile(source, "k", arch=90)
        result = [b"--minimal" in options for options in runs]
    """
    assert run(each, script) == [False] * len(NEEDS_THE_WHOLE_HEADER)


@pytest.mark.parametrize(
    ("source", "kernels", "run_count"),
    [
        ("__global__ void k(int* x) { *x = y; int unused; z(); }", "k", 1),
        ('extern "C" __global__ void k(int* x) { *x = y; }', (), 1),
        ("template <class T> __global__ void k(T* x) { x->a = 1; }", "k<int>", 1),
        ("#include <absent.h>\n__global__ void k() {}", "k", 1),
        ("__global__ void k(int* x, Unknown y) {}", "k", 1),
        ("__global__ void k(int* x) {", "k", None),
        ("__global__ void other() {}", "k", 2),
    ],
)
def test_a_failure_reads_as_it_does_without_the_probes(cu13, source, kernels, run_count):
    script = f"""{RUNS}
        compile = lambda: failure(cudasnap.compile, {source!r}, {kernels!r}, arch=90)
        first, count = compile(), len(runs)
        with mock.patch.object(Nvrtc, "without_probe_errors", return_value=None):
            result = first, compile(), count
    """
    message, without_probes, count = run(cu13, script)
    assert message == without_probes and message.startswith("CompileError") and "__cs_" not in message
    assert run_count in (None, count)
