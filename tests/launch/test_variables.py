"""Reading, writing and passing a program's variables."""

import array
import ctypes
import pickle

import numpy as np
import pytest
from launch.rig import Exported

import cudasnap

ONE = {"grid": 1, "block": 1}
SOURCE = """
struct Pair { int key; float value; };
namespace filter { __constant__ float taps[2][3]; }
__device__ int count = 5;
__device__ Pair pairs[2];
__device__ float4 colour;
__device__ float* target;
__managed__ int shared_count;
__device__ const int fixed[2] = {3, 4};
static __device__ double hidden;
extern "C" __global__ void tap(int row, float* out) { *out = filter::taps[row][2] + count++; }
extern "C" __global__ void others(int i) { *target = pairs[1].value + colour.w + fixed[i] + hidden++; }
extern "C" __global__ void add(const float* from, float* to) { *to += *from; }
"""
KERNELS = ["tap", "others", "add"]
VARIABLES = ["filter::taps", "count", "pairs", "colour", "target", "shared_count", "fixed", "hidden"]
PAIR = np.dtype([("key", "i4"), ("value", "f4")])
TAPS = np.arange(6, dtype="f4").reshape(2, 3)


def fresh(gpu, **options):
    """The program, with every variable at its first value."""
    cudasnap.compile(SOURCE, **options).unload()
    return gpu.with_variables(SOURCE, KERNELS, VARIABLES, **options)


@pytest.mark.parametrize("options", [{}, {"output": "ptx"}, {"options": ["-dc"]}], ids=str)
def test_a_kernel_sees_a_write_and_a_read_sees_the_kernel(gpu, options):
    program, out = fresh(gpu, **options), gpu.array([0])
    taps, count = program.variable("filter::taps"), program.variable("count")
    assert (taps.type, taps.dtype, taps.shape, count.shape) == ("float[2][3]", "float32", (2, 3), ())
    taps.write(TAPS)
    program["tap"](1, out, **ONE)
    assert (count.read().tolist(), out.get(), taps.read().tolist()) == (6, [10], TAPS.tolist())
    assert pickle.loads(pickle.dumps(count)).read().tolist() == 6


def test_every_form_of_host_data_is_written(gpu):
    taps = fresh(gpu).variable("filter::taps")
    flat = TAPS.ravel().tolist()
    forms = [TAPS.tolist(), range(6), array.array("f", flat), (ctypes.c_float * 6)(*flat), TAPS.tobytes()]
    for values in [*forms, np.asfortranarray(TAPS)]:
        taps.write([0] * 6)
        taps.write(values)
        assert np.array_equal(taps.read(), TAPS)
    taps.write([7, 8], start=3)
    assert taps.read(np.empty(6, "f4")).tolist() == [0, 1, 2, 7, 8, 5]


def test_structs_vectors_pointers_and_managed_and_static_variables(gpu):
    program, out = fresh(gpu), gpu.array([0])
    pairs = np.array([(1, 10), (2, 20)], PAIR)
    for name, values in {
        "pairs": pairs,
        "colour": (0, 0, 0, 300),
        "target": out.address,
        "hidden": 0.5,
    }.items():
        program.variable(name).write(values)
    program["others"](1, **ONE)
    assert out.get() == [324.5]
    assert np.array_equal(program.variable("pairs").read(np.empty(2, PAIR)), pairs)
    assert bytes(program.variable("pairs").read()) == pairs.tobytes()
    assert program.variable("colour").read().tolist() == [0, 0, 0, 300]
    program.variable("shared_count").write(np.int32(9))
    assert program.variable("shared_count").read().tolist() == 9


def test_wrong_data_is_refused_by_name_and_writes_nothing(gpu):
    program = fresh(gpu)
    swapped = np.zeros(2, [("value", "f4"), ("key", "i4")])
    for name, values, error, message in [
        ("filter::taps", np.zeros(3), TypeError, "expected an array of float32, got float64"),
        ("filter::taps", np.zeros(24, "u1"), TypeError, "got uint8"),
        ("filter::taps", np.zeros(6, ">f4"), TypeError, "byte order"),
        ("filter::taps", [1, 2], ValueError, "has 6 elements of 4 bytes, and got 2"),
        ("filter::taps", gpu.array([1] * 6, "i4"), TypeError, "got int32"),
        ("count", 1.5, TypeError, "expected an integer"),
        ("count", 2**31, ValueError, "outside the range"),
        ("count", "5", TypeError, "expected an integer"),
        ("pairs", swapped, TypeError, r"\(int32, float32\), got records"),
        ("fixed", [1, 2], ValueError, "is const"),
    ]:
        with pytest.raises(error, match=f"{name}.*{message}"):
            program.variable(name).write(values)
    taps = program.variable("filter::taps")
    with pytest.raises(ValueError, match="got 2 from element 5 on"):
        taps.write([1, 2], start=5)
    for out, error in [(np.empty(3), TypeError), (np.empty(5, "f4"), ValueError), (bytes(24), ValueError)]:
        with pytest.raises(error, match="filter::taps"):
            taps.read(out)
    assert (program.variable("count").read().tolist(), np.any(taps.read())) == (5, False)
    with pytest.raises(KeyError, match="no variable named 'taps'\nhint: it has colour, count, filter::taps"):
        program.variable("taps")


def test_copies_keep_their_place_on_the_stream(gpu):
    program, stream = fresh(gpu), gpu.stream()
    taps, first, second = program.variable("filter::taps"), gpu.array([0]), gpu.array([0])
    program["tap"](1, first, **ONE, stream=stream)
    taps.write(Exported(gpu.array(TAPS)), stream=stream)
    program["tap"](1, second, **ONE, stream=stream)
    assert program.variable("count").read(stream=stream).tolist() == 7
    assert (first.get(), second.get()) == ([5], [11])


def test_a_graph_captures_a_write_from_the_gpu_and_refuses_the_host(gpu):
    taps, stream, source = fresh(gpu).variable("filter::taps"), gpu.stream(), gpu.array(TAPS)
    taps.address()  # an old driver cannot load the program during the capture
    with gpu.capture(stream) as replay:
        taps.write(source, stream=stream)
        with pytest.raises(cudasnap.LaunchError, match=r"filter::taps .* while its stream captures"):
            taps.write(TAPS, stream=stream)
    assert not np.any(taps.read(stream=stream))
    replay()
    assert np.array_equal(taps.read(stream=stream), TAPS)


def test_each_device_has_its_own_copy_and_a_kernel_gets_that_of_its_device(gpu):
    program = fresh(gpu)
    taps, indices = program.variable("filter::taps"), range(len(gpu.contexts))
    for device in indices:
        taps.write([device + 1] * 6, device=device)
    outs = [gpu.array([0], device=device) for device in indices]
    for out in 3 * outs:
        program["add"](taps, out, **ONE)
    assert [out.get().item() for out in outs] == [3 * (device + 1) for device in indices]
    with pytest.raises(TypeError, match=r"argument 1 \(const float\* from\): .*got int32"):
        program["add"](program.variable("count"), outs[0], **ONE)


@pytest.mark.parametrize("form", [{"options": ["-dc"]}, {"output": "ltoir"}], ids=str)
def test_a_linked_programs_variable_has_the_type_of_its_definition(gpu, form):
    user = 'extern __device__ short table[]; extern "C" __global__ void pick(int* x) { *x = table[1]; }'
    definition = "__device__ short table[2];"
    linked = cudasnap.link([cudasnap.compile(source, **form) for source in (user, definition)])
    program, out = gpu.with_variables(user + definition, ["pick"], ["table"], linked), gpu.array([0], "i4")
    program.variable("table").write([1, 2])
    program["pick"](out, **ONE)
    assert (program.variable("table").type, out.get()) == ("short[2]", [2])


@pytest.mark.parametrize("form", [{"options": ["-dc"]}, {"output": "ltoir"}], ids=str)
def test_static_variables_of_one_name_in_a_linked_program_are_refused(gpu, form):
    header = "static __device__ int own; template <class T> __device__ T common;"
    sources = [f"{header} __global__ void {name}() {{ own += common<int>++; }}" for name in ("one", "two")]
    linked = cudasnap.link([cudasnap.compile(source, **form) for source in sources])
    with pytest.raises(KeyError, match=r"2 variables named 'own', since each linked .*\nhint: .*extern"):
        linked.variable("own")
    assert linked.variable("common<int>").type == "int"


def test_a_loaded_binarys_variable_takes_only_bytes(gpu):
    loaded = cudasnap.load(cudasnap.compile(SOURCE).binary)
    taps = gpu.with_variables(SOURCE, KERNELS, VARIABLES, loaded).variable("filter::taps")
    for values in (TAPS, TAPS.tolist()):
        with pytest.raises(TypeError, match="cannot be checked"):
            taps.write(values)
    taps.write(TAPS.view("u1"))
    assert (taps.type, bytes(taps.read())) == (None, TAPS.tobytes())


def test_the_extents_of_what_a_variable_points_to_are_not_its_own(gpu):
    source = "__device__ float (*rows)[4], (*tables[2])[4]; __device__ int (*handlers[3])(int);"
    shapes = {"rows": (), "tables": (2,), "handlers": (3,)}
    program = gpu.with_variables(source, [], shapes)
    assert {name: program.variable(name).read().shape for name in shapes} == shapes


def test_a_repeated_compile_keeps_one_variable_on_another_gpu_after_a_header_is_edited(gpu, tmp_path):
    gpu.need_two()
    header = tmp_path / "gain.h"
    header.write_text("__device__ int gain;")
    source = f'#include "{header}"\nextern "C" __global__ void get(int* out) {{ *out = gain; }}'
    first, second = (cudasnap.compile(source, options=["-lineinfo"]) for _ in range(2))
    gpu.with_variables(source, ["get"], ["gain"], first)
    assert first["get"] is second["get"]
    header.write_text("__device__ int gain = 1;")
    out, loads = gpu.array([0], "i4", device=1), gpu.counter("loads")
    before = loads.value
    second.variable("gain").write(7, device=1)
    second["get"](out, **ONE)
    assert (out.get(), loads.value - before) == ([7], 1)  # a second module would have its own copy
