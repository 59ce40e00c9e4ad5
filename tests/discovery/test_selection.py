"""One set that works together, on skeleton installs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cudasnap import NotFoundError
from cudasnap._catalog.index import BY_ID, get_spec
from cudasnap._selection.findings import Candidate, Findings
from cudasnap._selection.select import select
from support import skeletons
from support.skeletons import NVCC_SET, write


def where(snapshot, kind, name):
    found = snapshot.find(kind, name)
    return found.cuda, found.source


def errors(snapshot):
    return [problem for problem in snapshot.problems if problem.severity == "error"]


def majors(snapshot):
    return {c.cuda.partition(".")[0] for c in (*snapshot.components, *snapshot.build) if c.cuda}


def test_of_two_whole_sets_the_newest_wins_unless_asked(machine):
    machine.add_wheels("12.9")
    machine.add_wheels("13.0")
    assert majors(machine.discover()) == {"13"}
    assert majors(machine.discover("12")) == {"12"}
    assert machine.lookup(env={"CUDASNAP_CUDA": "12"}).snapshot.cuda == "12.9"


@pytest.mark.parametrize("framework", ["torch", "CuPy", "JAX"])
def test_the_installed_framework_decides(machine, framework):
    machine.add_wheels("12.9")
    machine.add_wheels("13.0")
    if framework == "torch":
        skeletons.torch(machine.site, "12.8")
    else:
        names = {"CuPy": ("cupy", "cupy_cuda12x"), "JAX": ("jax_plugins", "jax_cuda12_plugin")}[framework]
        write(machine.site / names[0] / "__init__.py")
        write(machine.site / f"{names[1]}-1.0.dist-info/RECORD")
    snapshot = machine.discover()
    assert (snapshot.cuda, snapshot.reason) == ("12.9", f"{framework} was built for CUDA 12")


def test_a_cpu_torch_hides_a_cuda_torch_behind_it(machine):
    machine.add_wheels("12.9")
    machine.add_wheels("13.0")
    skeletons.torch(machine.site, None)
    machine.sites.append(machine.base / "base")
    skeletons.torch(machine.sites[-1], "12.8")
    assert machine.discover().cuda == "13.0"


def test_an_old_driver_passes_over_the_wheels_and_says_why(machine):
    machine.add_wheels("13.0", "nvrtc")
    machine.add_driver("550.54.15")
    machine.add_toolkit("12.4")
    snapshot = machine.discover()
    assert where(snapshot, "library", "nvrtc") == ("12.4", "system")
    [problem] = snapshot.problems
    assert (
        problem.message
        == "CUDA 13 (wheel) ranks first, but CUDA 12 was chosen because driver 550.54.15 can run it"
    )


def test_a_driver_that_runs_nothing_installed_is_an_error(machine):
    machine.add_wheels("13.0")
    machine.add_driver("550.54.15")
    [problem] = errors(machine.discover())
    assert problem.message == "driver 550.54.15 cannot run CUDA 13"
    assert "580" in problem.fix and "nvidia-cuda-nvrtc-cu12" in problem.fix


def test_headers_of_nvrtcs_own_minor_outrank_the_source(machine):
    machine.add_wheels("12.4", "nvrtc")
    machine.add_wheels("12.9", "runtime", "cccl", "crt")
    toolkit = machine.add_toolkit("12.4")
    snapshot = machine.discover()
    assert where(snapshot, "library", "nvrtc") == ("12.4", "wheel")
    assert snapshot.include_dirs == (f"{toolkit}/include",)


def test_a_directory_never_shadows_headers_that_were_chosen_elsewhere(machine):
    machine.add_wheels("12.9", "nvrtc", "runtime", "cccl")
    toolkit = machine.add_toolkit("12.4")  # it fills the gap for crt, and holds an older CCCL too
    wheels = [f"{machine.site}/nvidia/{name}/include" for name in ("cuda_runtime", "cuda_cccl")]
    assert machine.discover().include_dirs == (*wheels, f"{toolkit}/include")


def test_a_gap_is_filled_only_from_the_same_major(machine):
    machine.add_wheels("12.9")
    machine.add_toolkit("13.0")
    with pytest.raises(
        NotFoundError, match=r'(?s)libcurand.*cuda="13" selects it.*cuda-toolkit\[curand\]==12\.9'
    ):
        machine.discover().find("library", "curand")
    machine.add_toolkit("12.4")
    assert where(machine.discover(), "library", "curand") == ("12.4", "system")


def test_an_unknown_major_ranks_after_a_known_match_and_sets_nothing(machine):
    skeletons.library(machine.base / "loose", "curand", "10", "10.3.9")
    assert machine.discover(LD_LIBRARY_PATH=machine.base / "loose").cuda is None
    machine.add_toolkit("12.9")
    assert where(machine.discover(LD_LIBRARY_PATH=machine.base / "loose"), "library", "curand") == (
        "12.9",
        "system",
    )


def test_a_soname_can_rule_out_a_major(machine):
    machine.add_wheels("13.0")
    skeletons.library(machine.base / "loose", "cusolver", "11", "11.7.5")
    with pytest.raises(NotFoundError, match='cuda="12"'):
        machine.discover(LD_LIBRARY_PATH=machine.base / "loose").find("library", "cusolver")


def test_an_older_nvjitlink_gives_way_to_a_lower_ranked_one(machine):
    machine.add_wheels("12.9", "nvrtc")
    machine.add_wheels("12.4", "nvjitlink")
    assert errors(machine.discover())[0].fix == 'pip install "nvidia-nvjitlink-cu12==12.9.*"'
    machine.add_toolkit("12.9")
    snapshot = machine.discover()
    assert (where(snapshot, "library", "nvJitLink"), errors(snapshot)) == (("12.9", "system"), [])


def test_libdevice_comes_with_its_nvvm(machine):
    machine.add_wheels("12.9", "nvvm")
    (machine.site / "nvidia/cuda_nvcc/nvvm/libdevice/libdevice.10.bc").unlink()
    machine.add_toolkit("12.4")
    snapshot = machine.discover()
    assert where(snapshot, "library", "nvvm") == where(snapshot, "bitcode", "device") == ("12.4", "system")


def test_the_build_set_may_differ_in_minor_from_nvrtc(machine):
    machine.add_wheels("12.9")
    machine.add_toolkit("12.4")
    snapshot = machine.discover()
    assert where(snapshot, "headers", "cudart") == ("12.9", "wheel")
    assert where(snapshot, "tool", "ptxas") == ("12.4", "system")
    assert {(c.cuda, c.source) for c in snapshot.build} == {("12.4", "system")}
    assert not snapshot.problems


def test_a_broken_nvcc_is_reported_even_when_another_builds(machine):
    machine.add_wheels("13.5", *NVCC_SET)
    machine.add_wheels("13.0", "nvcc")
    machine.add_toolkit("13.0", nvrtc=False)
    snapshot = machine.discover()
    assert {c.source for c in snapshot.build} == {"system"}
    assert "nvvm (cicc) of CUDA 13.5" in errors(snapshot)[0].message


def test_a_minor_selects_among_toolkits(machine):
    for release in ("12.4", "12.9"):
        machine.add_toolkit(release)
    assert {c.cuda for c in machine.discover("12.4").components} == {"12.4"}


@pytest.mark.parametrize("cuda", ["11", "12.4"])
def test_a_release_that_is_not_installed_never_falls_back(machine, cuda):
    machine.add_toolkit("12.9")
    with pytest.raises(
        NotFoundError, match=rf"CUDA {cuda} was asked for and is not installed \(installed: 12.9\)"
    ):
        machine.discover(cuda).find("library", "cublas")


def test_a_minor_that_only_nvjitlink_has_is_not_installed(machine):
    machine.add_wheels("13.0")
    machine.add_wheels("13.5", "nvjitlink")
    with pytest.raises(NotFoundError, match=r"13.5 was asked for and is not installed \(installed: 13.0\)"):
        machine.discover("13.5").find("library", "cudart")


@pytest.mark.parametrize("cause", ["driver", "framework"])
def test_with_nothing_installed_the_advice_suits_the_machine(machine, cause):
    machine.add_driver("550.54.15") if cause == "driver" else skeletons.torch(machine.site, "12.8")
    snapshot = machine.discover()
    assert "nvidia-cuda-nvrtc-cu12" in snapshot.problems[0].fix
    with pytest.raises(NotFoundError, match="nvidia-nccl-cu12"):
        snapshot.find("library", "nccl")


def test_a_framework_whose_major_is_absent_is_reported(machine):
    skeletons.torch(machine.site, "12.8")
    machine.add_toolkit("13.0")
    assert [p.message for p in machine.discover().problems] == [
        "torch was built for CUDA 12, and the set is CUDA 13"
    ]


def test_an_override_sets_the_major_and_brings_its_companions(machine):
    machine.add_wheels("13.0")
    chosen = machine.add_toolkit("12.4", at=machine.base / "sw") / "lib64/libnvrtc.so"
    snapshot = machine.discover(CUDASNAP_LIBRARY_NVRTC=chosen)
    assert snapshot.find("library", "nvrtc").path == str(chosen)
    assert (
        where(snapshot, "library", "nvrtc-builtins")
        == where(snapshot, "headers", "cudart")
        == ("12.4", "override")
    )
    assert majors(snapshot) == {"12"}


def test_each_kind_can_be_overridden(machine):
    machine.add_toolkit("12.9")
    other = machine.add_toolkit("12.4", at=machine.base / "sw")
    paths = {
        ("headers", "cccl"): other / "include",
        ("tool", "ptxas"): other / "bin/ptxas",
        ("static-library", "cudadevrt"): write(machine.base / "renamed.a"),
        ("bitcode", "device"): other / "nvvm/libdevice/libdevice.10.bc",
    }
    snapshot = machine.discover(**{get_spec(*key).variable: path for key, path in paths.items()})
    assert {key: snapshot.find(*key).path for key in paths} == {key: str(path) for key, path in paths.items()}


def test_a_bad_override_fails_its_own_lookup_and_no_other(machine):
    machine.add_toolkit("12.9")
    snapshot = machine.discover(CUDASNAP_LIBRARY_CUBLAS="/no/libcublas.so")
    with pytest.raises(NotFoundError, match=r"(?s)/no/libcublas.so is not a file.*CUDASNAP_LIBRARY_CUBLAS"):
        snapshot.find("library", "cublas")
    assert snapshot.find("library", "nvrtc")


def test_explicit_choices_that_disagree_fail(machine):
    machine.add_toolkit("13.0")
    chosen = machine.add_toolkit("12.9") / "lib64/libnvrtc.so.12"
    with pytest.raises(NotFoundError, match=r"is CUDA 12\.9, but CUDA 13 was asked for"):
        machine.discover("13", CUDASNAP_LIBRARY_NVRTC=chosen).find("library", "cudart")


def test_a_misspelt_override_is_refused(machine):
    with pytest.raises(ValueError, match=r"nearest variables are.* CUDASNAP_LIBRARY_NVRTC"):
        machine.discover(CUDASNAP_LIBRARY_NVRTX2="/x")


def test_the_id_ignores_paths_and_the_driver(machine):
    first = machine.discover(CUDA_HOME=machine.add_toolkit("12.9", at=machine.base / "a"))
    machine.add_driver("580.1.2")
    assert machine.discover(CUDA_HOME=machine.add_toolkit("12.9", at=machine.base / "b")).id == first.id
    assert machine.discover(CUDA_HOME=machine.add_toolkit("12.4", at=machine.base / "c")).id != first.id


IDS = [
    *("library nvrtc", "library nvrtc-builtins", "library nvjitlink", "library nvvm", "library cublas"),
    *(
        "headers cudart",
        "headers crt",
        "headers cccl",
        "tool nvcc",
        "tool ptxas",
        "tool cicc",
        "bitcode device",
    ),
]
RELEASES = st.sampled_from([(None, None), (11, 8), (12, None), (12, 4), (12, 9), (13, 0), (13, 5)])
PLACES = st.lists(st.dictionaries(st.sampled_from(IDS), RELEASES), min_size=1, max_size=5)


@settings(max_examples=200)
@given(PLACES, st.sampled_from([None, "12", "12.9", "13"]), st.randoms())
def test_finishing_order_never_matters_and_majors_never_mix(places, cuda, random):
    by_source = [
        [
            Candidate(
                BY_ID[spec_id],
                f"/{rank}/{spec_id}",
                "wheel",
                (rank, 0),
                None,
                *release,
                roots=frozenset([str(rank)]),
            )
            for spec_id, release in place.items()
        ]
        for rank, place in enumerate(places)
    ]
    in_order, _ = select(Findings(tuple(c for found in by_source for c in found)), cuda, "linux-x86_64")
    random.shuffle(by_source)
    shuffled, _ = select(Findings(tuple(c for found in by_source for c in found)), cuda, "linux-x86_64")
    assert shuffled == in_order
    assert len(majors(in_order)) <= 1
    assert all(rejected.reason for rejected in in_order.rejected)
    assert all(problem.fix for problem in in_order.problems)
