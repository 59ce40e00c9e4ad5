"""Each example. On the stand-in, torch's run on CPU tensors, since its memory is the host's."""

import ast
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
# The kernels and variables of each, for the stand-in to build.
SYMBOLS = {
    "saxpy_and_cub_sum": (["saxpy<float>", "sum<float, 256>"], []),
    "saxpy_torch": (["saxpy"], []),
    "constant_filter": (["smooth"], ["filter::taps", "written"]),
    "torch_custom_op": (["square<float>"], []),
}


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_examples(gpu, name, capsys, monkeypatch):
    path = EXAMPLES / f"{name}.py"
    if not gpu.kernels:
        runpy.run_path(str(path))  # a missing framework is a failure
    elif name not in SYMBOLS:
        pytest.skip("CuPy's CUDA runtime does not start on the stand-in")
    elif len(gpu.contexts) > 1 and "torch" in path.read_text():
        pytest.skip("CPU tensors are on no device")
    else:
        text = path.read_text()
        assigned = (node for node in ast.parse(text).body if isinstance(node, ast.Assign))
        gpu.with_variables(ast.literal_eval(next(assigned).value), *SYMBOLS[name])
        if "import torch" in text:
            text = on_cpu_tensors(gpu, text, monkeypatch)
        exec(compile(text, path, "exec"), {"__name__": "__main__"})
    assert capsys.readouterr().out == "3000.0\n"


def on_cpu_tensors(gpu, text, monkeypatch):
    """Let kernels have CPU tensors, and run before torch looks at those again. Returns the new text."""
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.Tensor, "is_pinned", lambda self: True)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda device: 0, raising=False)
    monkeypatch.setattr(gpu.counter("eager"), "value", 1)
    # The default back end would spend a minute on C++ for the CPU. This one traces all the same.
    return text.replace('"cuda"', '"cpu"').replace("fullgraph=True", 'fullgraph=True, backend="aot_eager"')


@pytest.mark.torch
def test_the_benchmark_builds_torchs_kernel_with_no_cuda_home(gpu_machine):
    code = f"""
        import sys, types, torch, torch.cuda._utils
        sys.path.append({str(EXAMPLES.parent / "benchmarks")!r})
        sys.modules.setdefault("cupy", types.ModuleType("cupy"))
        import hardware
        # What a CUDA build of torch would have, up to loading the binary.
        cudasnap.load_library("nvrtc", cuda="12")
        torch.version.cuda, torch.cuda.current_device = "12.9", lambda: 0
        torch.cuda.get_device_properties = lambda device: types.SimpleNamespace(major=9, minor=0)
        torch.cuda._utils._cuda_load_module = lambda binary, names: {{names[0]: (names, len(binary) > 0)}}
        result = hardware.torchs_kernel()
    """
    assert gpu_machine.run(code) == [["add"], True]
