import pytest
from cuda import pathfinder

from cudasnap._catalog import locations, sets
from cudasnap._catalog.advice import install_command, installer_for, nvrtc_install_command
from cudasnap._catalog.index import BY_ID, KINDS, SPECS, get_spec, load_order, spec_for_header
from cudasnap._catalog.releases import TARGETS, release_for_target
from cudasnap._cli import find
from cudasnap._discovery.names import parse_library
from cudasnap._host import OVERRIDE_PREFIXES, SITE_DIRS
from cudasnap._release import Release


def test_ids_and_variables_are_unique():
    assert len(BY_ID) == len({spec.variable for spec in SPECS}) == len(SPECS)


def test_the_warm_path_knows_the_same_kinds():
    assert sorted(find.KINDS) == sorted(KINDS)
    assert all(spec.variable.startswith(OVERRIDE_PREFIXES) for spec in SPECS)


def test_the_warm_path_knows_every_directory_that_makes_a_site_matter():
    frameworks = [framework.directory for framework in locations.FRAMEWORKS if framework.marks_site]
    assert sorted(SITE_DIRS) == sorted(["nvidia", *frameworks, *locations.WHEEL_DIRS_OUTSIDE_NVIDIA])


def test_sets_and_driver_files_name_rows_of_the_catalog():
    members = [*sets.COMPILERS, *sets.NVRTC_SET, *sets.NVCC_SET, *sets.BUILD_ONLY]
    members += [each for owner, companions in sets.COMPANIONS.items() for each in (owner, *companions)]
    assert set(members) <= set(BY_ID)
    driver = {spec.id for spec in SPECS if spec.family == "driver"}
    assert set(locations.LINUX_DRIVER_FILES) == driver >= set(locations.WINDOWS_DRIVER_FILES)


def test_each_target_has_one_release_to_install():
    targets = [target for each in TARGETS.values() for target in each]
    assert len(targets) == len(set(targets))
    assert [release_for_target(target) for target in (35, 70, 90, 120, 999)] == [
        (11,),
        (12,),
        (13,),
        (12, 9),
        None,
    ]


def test_an_nvrtc_is_advised_with_the_headers_of_its_release():
    command = nvrtc_install_command(Release((12, 9)), "pip", "linux-x86_64")
    wheels = ("nvrtc", "runtime", "nvcc", "cccl")
    assert command == "pip install " + " ".join(f'"nvidia-cuda-{name}-cu12==12.9.*"' for name in wheels)


def test_conda_is_advised_only_where_no_wheel_is_in_use():
    in_use = [[], ["system"], ["conda", "wheel"], ["conda", "system"]]
    assert list(map(installer_for, in_use)) == ["pip", "pip", "pip", "conda"]


def test_a_library_loads_after_all_that_it_needs():
    for spec in SPECS:
        order = [each.name for each in load_order(spec)]
        assert order[-1] == spec.name and set(spec.needs) <= set(order)
    order = [each.name for each in load_order(get_spec("library", "cusolver"))]
    assert order == ["nvJitLink", "cusparse", "cublasLt", "cublas", "cusolver"]


def test_every_header_prefix_names_a_set():
    assert all(spec_for_header(prefix) is spec for spec in SPECS for prefix in spec.include_prefixes)
    assert spec_for_header("cuda/std/array").name == "cccl"
    assert spec_for_header("cufftdx.hpp").package.wheel == "nvidia-mathdx"
    assert spec_for_header("mine.h") is None


@pytest.mark.parametrize("cuda", [None, "11.8", "12", "13.0"])
@pytest.mark.parametrize("installer", ["pip", "conda"])
def test_every_component_has_advice(cuda, installer):
    assert all(
        "install" in install_command([spec], Release.parse(cuda), installer, "linux-x86_64") for spec in SPECS
    )


@pytest.mark.parametrize(
    ("kind", "name", "cuda", "advice"),
    [
        ("headers", "cccl", "11.7", 'pip install "nvidia-cuda-cccl-cu11==11.8.*"'),
        ("headers", "cccl", "12.9", 'pip install "nvidia-cuda-cccl-cu12==12.9.*"'),
        ("library", "nvfatbin", "12.1", 'pip install "nvidia-nvfatbin-cu12==12.4.*"'),
        ("library", "cufile", "12.1", 'pip install "cuda-toolkit[cufile]==12.8.*"'),
        ("library", "nvJitLink", "11.8", "there is no package for CUDA 11.8"),
        ("static-library", "cudadevrt", "12.1", "conda install -c conda-forge cuda-cudart-static"),
        ("library", "cudla", "13.0", "cuDLA is for Jetson"),
    ],
)
def test_advice_names_only_wheels_that_exist_and_are_whole(kind, name, cuda, advice):
    assert install_command([get_spec(kind, name)], Release.parse(cuda), "pip", "linux-x86_64").startswith(
        advice
    )


def test_every_name_and_file_name_of_cuda_pathfinder_is_known():
    from cuda.pathfinder._dynamic_libs.descriptor_catalog import DESCRIPTOR_CATALOG
    from cuda.pathfinder._headers.header_descriptor_catalog import HEADER_DESCRIPTOR_CATALOG

    for library in DESCRIPTOR_CATALOG:
        files = [(name, False) for name in (library.linux.sonames if library.linux else ())]
        files += [(name, True) for name in (library.windows.dlls if library.windows else ())]
        assert {parse_library(*file)[0] for file in files} == {get_spec("library", library.name)}
    for kind, names in (
        ("headers", [headers.name for headers in HEADER_DESCRIPTOR_CATALOG]),
        ("tool", pathfinder.SUPPORTED_BINARY_UTILITIES),
        ("static-library", pathfinder.SUPPORTED_STATIC_LIBS),
        ("bitcode", pathfinder.SUPPORTED_BITCODE_LIBS),
    ):
        assert all(get_spec(kind, name) for name in names)
