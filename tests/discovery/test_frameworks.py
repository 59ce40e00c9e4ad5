"""Each framework is compared with the set and with the wheels that it requires, and none is imported."""

import pytest

from cudasnap import NotFoundError, Snapshot
from support import skeletons
from support.skeletons import write

ON_LINUX = 'platform_system == "Linux"'


def declare(site, wheel, *requirements):
    lines = ["Metadata-Version: 2.1", *(f"Requires-Dist: {each}" for each in requirements), "", "About it."]
    write(site / f"{wheel}.dist-info/METADATA", "\n".join(lines))


def add_torch(machine, *requirements, cuda="13.0"):
    skeletons.torch(machine.site, cuda)
    declare(machine.site, "torch-2.9.0", *requirements)


def add_jax(machine, major, *requirements):
    (machine.site / "jax_plugins").mkdir()
    declare(machine.site, f"jax_cuda{major}_pjrt-0.7.0")
    declare(machine.site, f"jax_cuda{major}_plugin-0.7.0", *requirements)


def test_every_framework_is_listed_and_compared_with_the_set(machine):
    machine.add_wheels("13.0")
    add_torch(machine)
    add_jax(machine, 12)
    write(machine.site / "onnxruntime/capi/build_and_package_info.py", "cuda_version = '11.8'\n")
    write(machine.site / "tensorflow/python/platform/build_info.py", "x = [('cuda_version', '12.5.1')]\n")
    snapshot = Snapshot.from_json(machine.command("export").stdout)
    assert [(each.name, each.cuda, each.version) for each in snapshot.frameworks] == [
        ("torch", "13", "2.9.0"),
        ("JAX", "12", "0.7.0"),
        ("TensorFlow", "12", None),
        ("ONNX Runtime", "11", None),
    ]
    assert [(each.severity, each.message) for each in snapshot.problems] == [
        ("note", f"{name} was built for CUDA {major}, and the set is CUDA 13")
        for name, major in (("JAX", 12), ("TensorFlow", 12), ("ONNX Runtime", 11))
    ]


def test_a_framework_whose_major_is_installed_too_needs_no_install(machine):
    machine.add_wheels("13.0")
    machine.add_wheels("12.9")
    add_torch(machine)
    add_jax(machine, 12)
    [problem] = machine.discover().problems
    assert 'cuda="12"' in problem.fix and problem.repair is None


@pytest.mark.parametrize(
    ("versions", "is_met"),
    [
        *(
            (each, True)
            for each in ("", "==13.0.1", "==13.0.1.0", "==13.*", " (>=13.0)", "<14,>=13", "~=13.0")
        ),
        *((each, False) for each in ("==13.0.2", "==13.0", "==13.1.*", ">13.0.1", "!=13.0.*", "~=12.9")),
    ],
)
def test_a_version_that_a_framework_does_not_allow_is_a_note(machine, versions, is_met):
    machine.add_wheels("13.0", "nccl")
    add_torch(machine, f"nvidia-nccl-cu13{versions}; {ON_LINUX}")
    found = [
        (each.code, each.severity, each.message, each.repair.pip) for each in machine.discover().problems
    ]
    message = f"torch 2.9.0 requires nvidia-nccl-cu13{versions} (13.0.1 is installed)"
    unmet = ("framework-requirement-unmet", "note", message, (f"nvidia-nccl-cu13{versions}",))
    assert found == ([] if is_met else [unmet])


@pytest.mark.parametrize(
    ("marker", "applies"),
    [
        (f'{ON_LINUX} and platform_machine == "x86_64"', True),
        ("(sys_platform == 'win32' or (sys_platform == 'linux')) and platform_machine != 'aarch64'", True),
        ('platform_system == "Windows"', False),
        (f'{ON_LINUX} and platform_machine == "aarch64"', False),
        ('extra == "all"', False),
        ("((((", False),
    ],
)
def test_a_requirement_counts_only_where_its_marker_holds(machine, marker, applies):
    machine.add_wheels("13.0")
    add_torch(machine, f"nvidia-nccl-cu13==2.30.7; {marker}")
    assert bool(machine.discover().problems) == applies


def test_the_pins_of_the_toolkit_wheel_count_and_a_failed_lookup_follows_them(machine):
    machine.add_wheels("13.0")
    add_torch(machine, "cuda-toolkit[cublas,nvrtc]==13.0.3")
    pins = {
        "cublas": "nvidia-cublas==13.1.1.3.*",
        "nvrtc": "nvidia-cuda-nvrtc==13.0.1.*",
        "npp": "nvidia-npp",
    }
    declare(
        machine.site, "cuda_toolkit-13.0.3.0", *(f"{pin}; extra == '{name}'" for name, pin in pins.items())
    )
    with pytest.raises(NotFoundError) as caught:
        machine.discover().find("library", "cublas")
    assert caught.value.details == ("  torch 2.9.0 requires nvidia-cublas==13.1.1.3.* (none is installed)",)
    assert caught.value.hint == 'pip install "nvidia-cublas==13.1.1.3.*"'


def test_the_wheels_of_an_extra_count_only_if_they_are_installed(machine):
    machine.add_wheels("13.0", "nccl")
    add_jax(
        machine, 13, *(f'{each}; extra == "with-cuda"' for each in ("nvidia-nccl-cu13>=14", "nvidia-cublas"))
    )
    [problem] = machine.discover().problems
    assert problem.repair.pip == ("nvidia-nccl-cu13>=14",)


def test_the_wheel_that_overwrote_a_frameworks_library_is_named(machine):
    machine.add_wheels("13.0", *skeletons.NVRTC_SET, "nccl")
    add_torch(machine, "nvidia-nccl-cu13==13.0.1")
    assert machine.lookup().snapshot.problems == () and machine.lookup().was_hit
    machine.add_wheels("12.4", "nccl")
    [problem] = machine.lookup().snapshot.problems
    assert problem.message.endswith("but nvidia-nccl-cu12 12.4.1 overwrote its libnccl.so.2")
    assert (problem.severity, problem.repair.pip, problem.repair.force) == (
        "note",
        ("nvidia-nccl-cu13==13.0.1",),
        True,
    )


@pytest.mark.parametrize(
    ("is_required", "has_toolkit", "severity"),
    [(True, False, "error"), (True, True, "note"), (False, False, "note")],
)
def test_a_deleted_library_is_an_error_if_a_framework_has_no_other(
    machine, is_required, has_toolkit, severity
):
    machine.add_wheels("13.0", *skeletons.NVRTC_SET, "cublas")
    add_torch(machine, *["nvidia-cublas"] * is_required)
    if has_toolkit:
        machine.add_toolkit("13.0")
    (machine.site / "nvidia/cu13/lib/libcublas.so.13").unlink()
    [problem] = machine.discover().problems
    assert problem.message == "nvidia-cublas is recorded as installed, but its libcublas.so.13 is gone"
    assert problem.severity == severity


def test_a_patched_library_is_no_problem(machine):
    machine.add_wheels("13.0", *skeletons.NVRTC_SET, "cublas")
    add_torch(machine, "nvidia-cublas")
    write(machine.site / "nvidia/cu13/lib/libcublas.so.13", "of another size")
    assert machine.discover().problems == ()


def test_no_repair_takes_a_wheel_from_another_frameworks_pin(machine):
    machine.add_wheels("13.0", "nccl")
    add_torch(machine, "nvidia-nccl-cu13==13.0.1")
    add_jax(machine, 13, 'nvidia-nccl-cu13>=14; extra == "with-cuda"')
    [problem] = machine.discover().problems
    assert problem.repair is None and problem.fix.startswith("torch pins nvidia-nccl-cu13==13.0.1")


def test_a_framework_that_has_none_of_its_wheels_is_advised_its_pins(machine):
    add_torch(machine, "nvidia-cuda-nvrtc==13.0.88")
    assert {each.fix for each in machine.discover().problems} == {"pip install nvidia-cuda-nvrtc==13.0.88"}
