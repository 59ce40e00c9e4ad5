"""The export is the user's data, and an entry may hold any bytes."""

import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cudasnap import Component, NotFoundError, Snapshot
from cudasnap import _entry as cache
from cudasnap._catalog.index import get_spec
from cudasnap._snapshot.resolve import entry_for
from cudasnap._store import publish as store

# Never regenerate this file: it stands for the exports that users already have.
SAMPLE = Path(__file__).with_name("format-1.json")
TEXT = SAMPLE.read_text()


def test_the_format_1_sample_opens():
    snapshot = Snapshot.from_json(TEXT)
    site = os.path.join(sys.prefix, "lib/python3.11/site-packages")
    assert (snapshot.format, snapshot.cuda, snapshot.platform) == (1, "12.9", "linux-x86_64")
    assert snapshot.find("library", "nvrtc") == Component(
        *("library", "nvrtc", f"{site}/nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "12.9.86", "wheel", "12.9"),
        size=106244480,
        record=f"{site}/nvidia_cuda_nvrtc_cu12-12.9.86.dist-info",
    )
    assert snapshot.find("library", "cuda").path == "/usr/lib/x86_64-linux-gnu/libcuda.so.1"
    assert snapshot.include_dirs[0] == f"{site}/nvidia/cuda_runtime/include"
    with pytest.raises(NotFoundError, match=r"rejected /usr/local/cuda-13\.0/bin/nvcc"):
        snapshot.find("tool", "nvcc")
    assert Snapshot.from_json(snapshot.to_json()) == snapshot


def test_each_set_of_headers_keeps_the_file_whose_size_is_exported():
    # With another file, every pin that users have would fail as "replaced".
    markers = json.loads(SAMPLE.with_name("format-1-headers.json").read_text())
    assert {name: get_spec("headers", name).files[0] for name in markers} == markers


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_the_file_reads_the_same_as_editors_and_powershell_save_it(encoding):
    text = json.dumps(json.loads(TEXT), indent="\t", sort_keys=True).replace("\n", "\r\n") + "\r\n"
    assert Snapshot.from_json(text.encode(encoding)) == Snapshot.from_json(TEXT)


def test_text_that_was_read_with_its_byte_order_mark():
    assert Snapshot.from_json("\ufeff" + TEXT) == Snapshot.from_json(TEXT)


def test_unknown_fields_are_skipped_and_optional_ones_may_be_absent():
    row = {"kind": "tool", "name": "nvcc", "path": "/opt/nvcc", "version": None, "source": "env", "new": 1}
    text = json.dumps({"format": 1, "id": "a", "cuda": None, "components": [row], "new": {}})
    assert Snapshot.from_json(text).components == (Component("tool", "nvcc", "/opt/nvcc", None, "env"),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"format": 2, "anything": []}', "has format 2, .* up to format 1\nhint: upgrade"),
        ("", "it is empty"),
        (TEXT[:-20], "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", 'no "format"'),
        (TEXT.replace('"format": 1', '"format": true'), 'no "format"'),
        (TEXT.replace('"size": 106244480', '"size": "big"'), r"components\[0\]\.size"),
        (TEXT.replace("libnvrtc.so", r"\u0000"), "NUL"),
        (TEXT.replace("libnvrtc.so", r"\ud800"), "cannot be a file's name"),
        (TEXT.replace('"nvrtc-builtins"', '"NVRTC"'), "a component twice"),
        (TEXT + " " * (16 << 20), "over 16 MB"),
        (json.dumps({**json.loads(TEXT), "build": json.loads(TEXT)["components"]}), "start with nvcc"),
    ],
    ids=range(12),
)
def test_what_is_not_an_export_is_refused_with_the_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        Snapshot.from_json(text)


def test_a_huge_file_is_refused_without_being_read_to_its_end(machine):
    huge = machine.cwd / "huge.json"
    with huge.open("wb") as file:
        file.truncate(1 << 40)
    for path in (huge, "/dev/zero"):
        for done in (machine.command("diff", path), machine.command("show", env={"CUDASNAP_SNAPSHOT": path})):
            assert done.returncode == 2
            assert f"{path} is over 16 MB" in done.stderr
    huge.unlink()


@st.composite
def spliced(draw, data):
    start = draw(st.integers(0, len(data) - 1))
    return data[:start] + draw(st.binary(max_size=4)) + data[start + draw(st.integers(0, 4)) :]


@st.composite
def with_a_value_replaced(draw):
    characters = st.characters() | st.sampled_from("\0\ud800\udc80/.")
    scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(characters, max_size=5)
    node = document = json.loads(TEXT)
    while True:
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and draw(st.integers(0, 9))):
            node[key] = draw(scalars | st.lists(scalars, max_size=2))
            return json.dumps(document)
        node = node[key]


@settings(max_examples=500)
@given(st.binary() | spliced(TEXT.encode()) | spliced(TEXT.encode("utf-16")) | with_a_value_replaced())
def test_any_bytes_are_a_snapshot_or_a_clear_error(data):
    try:
        snapshot = Snapshot.from_json(data)
    except ValueError as error:
        assert not isinstance(error, json.JSONDecodeError | UnicodeError)
        assert "snapshot" in str(error)
        return
    assert hash(Snapshot.from_json(snapshot.to_json())) == hash(snapshot)
    try:
        answer = cache.Answer.read(entry_for(snapshot), "library nvrtc")
        assert answer.path or answer.message
    except NotFoundError as error:
        assert "pinned" in str(error)


ENTRY = cache.Entry(b"key", cache.Fingerprint({"/absent": b"-"}), {"x": ("/lib/x", "")}, b"\0body\n")
STORED = ENTRY.to_bytes()


def fields(entry):
    return (
        None if isinstance(entry, str) else (entry.key, entry.fingerprint.stamps, entry.records, entry.body)
    )


@settings(max_examples=500)
@given(data=st.binary() | spliced(STORED) | st.binary().map(lambda rest: STORED[:18] + rest))
def test_any_bytes_in_an_entry_are_a_miss(tmp_path, monkeypatch, data):
    monkeypatch.setenv("CUDASNAP_CACHE_DIR", str(tmp_path))
    path = Path(store.writable_bucket("kernels"), cache.entry_name(ENTRY.key))
    path.write_bytes(data)
    path.chmod(0o644)
    assert fields(cache.read_current("kernels", ENTRY.key)) == (fields(ENTRY) if data == STORED else None)


def test_every_cut_and_every_flipped_bit_is_a_miss():
    assert fields(cache.Entry.from_bytes(STORED)) == fields(ENTRY)
    for at, byte in enumerate(STORED):
        assert cache.Entry.from_bytes(STORED[:at]) is None
        for bit in range(8):
            assert cache.Entry.from_bytes(STORED[:at] + bytes([byte ^ 1 << bit]) + STORED[at + 1 :]) is None


def test_an_entry_under_another_keys_name_is_a_miss(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDASNAP_CACHE_DIR", str(tmp_path))
    store.publish("kernels", ENTRY)
    (path,) = tmp_path.rglob("*.entry")
    assert fields(cache.read_entry("kernels", ENTRY.key))
    path.rename(path.with_name(cache.entry_name(b"other")))
    assert cache.read_entry("kernels", b"other") == "there is no entry"
