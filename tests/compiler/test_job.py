import pickle

import pytest

from cudasnap import Job, compile_many


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"source": b"code"}, TypeError, "as a str"),
        ({"source": "c\0o\0d\0e\0"}, ValueError, "UTF-16"),
        ({"kernels": [1]}, TypeError, "kernels must hold strings"),
        ({"kernels": ""}, ValueError, "kernels"),
        ({"arch": 9.0}, TypeError, "arch"),
        ({"arch": "9"}, ValueError, "'9'"),
        ({"arch": "8.0;9.0"}, ValueError, "one target"),
        ({"arch": (9, 10)}, ValueError, "one target"),
        ({"output": "sass"}, ValueError, '"binary"'),
        ({"options": "-DA -DB"}, TypeError, "options must be a list"),
        ({"options": ["-arch=sm_80"]}, ValueError, "arch="),
        ({"options": ["--gpu-architecture", "sm_80"]}, ValueError, "arch="),
        ({"options": [" -arch=sm_80"]}, ValueError, "arch="),
        ({"options": ["-dlto"]}, ValueError, "ltoir"),
        ({"options": ["--pch"]}, ValueError, "auto_pch"),
        ({"options": ["-I"]}, ValueError, "needs a directory"),
        ({"include_dirs": [None]}, TypeError, "include_dirs"),
        ({"headers": ["a.h"]}, TypeError, "name to its text"),
        ({"headers": {"a.h": None}}, TypeError, "a.h"),
        ({"rtc_path": ""}, ValueError, "rtc_path"),
        ({"snapshot": "snapshot.json"}, TypeError, "Snapshot"),
    ],
)
def test_a_wrong_argument_is_refused_by_name(arguments, error, words):
    with pytest.raises(error, match=words):
        Job(**{"source": "", **arguments})


def test_a_source_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="64 MB"):
        Job(" " * (65 << 20))


@pytest.mark.parametrize(
    ("given", "arch"),
    [
        ("9.0a", "sm_90a"),
        ((12, 0), "sm_120"),
        ("compute_100f", "sm_100f"),
        ("GFX90A:xnack-", "gfx90a:xnack-"),
    ],
)
def test_targets_get_one_spelling(given, arch):
    assert Job("", arch=given).arch == arch


def test_a_job_is_a_frozen_value(tmp_path):
    job = Job("code", ["b", "a"], options=[f"--include-path={tmp_path}"], headers={"a.h": ""})
    assert {job} == {
        pickle.loads(pickle.dumps(job)),
        Job("code", ("a", "b"), include_dirs=tmp_path, headers={"a.h": ""}),
    }
    with pytest.raises(AttributeError):
        job.source = "other"


def test_compile_many_takes_jobs_only():
    assert compile_many([]) == []
    with pytest.raises(TypeError, match=r"jobs\[0\]"):
        compile_many(["code"])
    with pytest.raises(ValueError, match="workers"):
        compile_many([], workers=0)
