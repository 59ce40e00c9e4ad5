"""After any edits to a tree of headers, the cached result is what the compiler would give now."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from compiler.samples import nvrtc_in
from hypothesis import given, settings
from hypothesis import strategies as st

import cudasnap
from cudasnap._compiler.workers.protocol import CompileTask
from cudasnap._compiler.workers.rtc import RtcLibrary
from support import wheels

NAMES = ("a.h", "b.h", "sub/a.h", "sub/c.h")
DIRS = ("first", "second")
SOURCE = '__device__ int read[] = {\n#include "a.h"\n#include <sub/c.h>\n0};\n'

spellings = st.builds(
    str.format, st.sampled_from(['"{}"', "<{}>"]), st.sampled_from([*NAMES, "c.h", "../b.h"])
)
lines = st.one_of(
    st.integers(1, 3).map("{},".format),
    st.just("#pragma once"),
    spellings.map("#if __has_include({0})\n#include {0}\n#endif".format),
    spellings.map("#if __has_include({0})\n#undef NAME\n#define NAME {0}\n#include NAME\n#endif".format),
    spellings.map("#if __has_include({})\n7,\n#endif".format),
    spellings.map("#if 0\n#include {}\n#endif".format),
    spellings.map("#include {}".format),
    spellings.map("#if __has_include({0})\n#include_next {0}\n#endif".format),
)
places = st.builds("{}/{}".format, st.sampled_from(DIRS), st.sampled_from(NAMES))
contents = st.lists(lines, max_size=3)
edits = st.tuples(places, st.one_of(contents, contents, st.none(), places))


def apply(root, place, change):
    """Write lines, remove the file (None), or make it a link to another."""
    path = root / place
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(change, list) or path.is_symlink():
        path.unlink(missing_ok=True)
    if isinstance(change, str):
        path.symlink_to(root / change)
    elif change is not None:
        number = DIRS.index(place.partition("/")[0]) * 10 + NAMES.index(place.partition("/")[2])
        path.write_text(
            "\n".join([f"#ifndef G{number}", f"#define G{number}", f"1{number},", *change, "#endif\n"])
        )
        os.utime(path, (1e9, 1e9))


@settings(max_examples=30)
@given(start=st.tuples(*[contents] * len(NAMES)), edits=st.lists(edits, min_size=3, max_size=8))
def test_the_cached_result_equals_an_uncached_compile(start, edits):
    path = nvrtc_in(wheels.site(*wheels.CU13))
    compiler = RtcLibrary("nvrtc", path, str(next(Path(path).parent.glob("libnvrtc-builtins.so.*"))))
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        root = Path(name)
        patch.setenv("CUDASNAP_CACHE_DIR", str(root / "cache"))
        dirs = [str(root / each) for each in DIRS]
        flags = ["-arch=compute_90", "--no-cache", *(f"-I{each}" for each in dirs)]
        for header, content in zip(NAMES, start, strict=True):
            apply(root, f"second/{header}", content)
        for edit in edits:
            apply(root, *edit)
            options = [flag.encode() for flag in flags]
            task = CompileTask(SOURCE.encode(), b"nowhere/k.cu", {}, [], options, [], "GetPTX", b"", False)
            uncached = compiler.run(task)
            job = {"arch": 90, "output": "ptx", "include_dirs": dirs, "rtc_path": path}
            if not uncached.ok:
                with pytest.raises(cudasnap.CompileError):
                    cudasnap.compile(SOURCE, **job)
                continue
            first, second = cudasnap.compile(SOURCE, **job), cudasnap.compile(SOURCE, **job)
            assert first.binary == second.binary == uncached.binary.rstrip(b"\0")
            assert second.from_cache


@settings(max_examples=4)
@given(start=st.tuples(*[contents] * len(NAMES)), edits=st.lists(edits, min_size=3, max_size=5))
def test_the_same_holds_for_nvcc_and_a_source_that_lies_among_the_headers(start, edits):
    """Running plain nvcc too would double the time, so its preprocessor says what it would read."""
    with tempfile.TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        root = Path(name)
        patch.setenv("CUDASNAP_CACHE_DIR", str(root / "cache"))
        patch.setenv("CUDASNAP_TOOL_NVCC", str(next(wheels.site(*wheels.NVCC13).glob("nvidia/*/bin/nvcc"))))
        patch.setattr("cudasnap._lookup._entries", {})
        dirs, source = [str(root / each) for each in DIRS], root / "first/sub/k.cu"
        source.parent.mkdir(parents=True)
        source.write_text(SOURCE.replace("read", "numbers").replace("0}", "9}"))
        for header, content in zip(NAMES, start, strict=True):
            apply(root, f"second/{header}", content)
        for edit in edits:
            apply(root, *edit)
            command = ["gcc", "-E", "-P", "-xc++", *(f"-I{each}" for each in dirs), source]
            uncached = subprocess.run(command, capture_output=True, text=True)
            job = {"compiler": "nvcc", "arch": 90, "output": "ptx", "include_dirs": dirs}
            if uncached.returncode:
                with pytest.raises(cudasnap.CompileError):
                    cudasnap.compile(source, **job)
                continue
            first, second = cudasnap.compile(source, **job), cudasnap.compile(source, **job)
            as_bytes = re.search(r"numbers\[\d+\] = \{(.*)\}", first.binary.decode())[1].split(", ")
            assert as_bytes[::4] == re.findall(r"\d+", uncached.stdout)
            assert second.from_cache and second.binary == first.binary
