import re
from pathlib import Path

import pytest

from cudasnap import NotFoundError
from cudasnap._catalog.index import get_spec
from support import layouts

NPP = "nppc nppial nppicc nppidei nppif nppig nppim nppist nppisu nppitc npps"
TEXT = Path(__file__).with_name("expected_layouts.txt").read_text().replace("npp*", NPP)
EXPECTED = {
    title: (release, source, lines.splitlines())
    for title, release, source, lines in re.findall(r"(?m)^\[(.+)\] (\S+) (\S+)\n((?:.+\n)+)", TEXT)
}


def test_every_listing_has_expectations():
    assert {title.split()[0] for title in EXPECTED} == {path.stem for path in layouts.LISTINGS.iterdir()}


@pytest.mark.parametrize("title", EXPECTED)
def test_a_listing_resolves_to_its_components(machine, title):
    name, *settings = title.split()
    release, source, lines = EXPECTED[title]
    listing = layouts.listing(name)
    base = {"site-packages": machine.site, "filesystem-root": machine.root}.get(
        listing["kind"], machine.base / "x"
    )
    layouts.rebuild(name, base)
    options = {k: v if k == "cuda" else base / v for k, v in (setting.split("=") for setting in settings)}
    options |= {"conda": {"prefix": base}, "toolkit": {"CUDA_HOME": base}}.get(listing["kind"], {})

    snapshot = machine.discover(platform=listing["platform"], PATH=None, **options)

    assert (snapshot.cuda or "-") == release
    for component in snapshot.components:
        is_driver = get_spec(component.kind, component.name).family == "driver"
        assert component.source == ("loader" if is_driver else source)
    assert bool(snapshot.build) == ("build: yes" in lines)
    errors = [problem.message for problem in snapshot.problems if problem.severity == "error"]
    expected_errors = [line.removeprefix("problem: ") for line in lines if line.startswith("problem: ")]
    assert all(part in error for part, error in zip(expected_errors, errors, strict=True))
    for line in lines:
        kind, *rest = line.split(maxsplit=3)
        if kind == "libraries:":
            assert {c.name for c in snapshot.components if c.kind == "library"} == set(line.split()[1:])
        elif len(rest) == 2 and rest[1] == "-":
            with pytest.raises(NotFoundError):
                snapshot.find(kind, rest[0])
        elif not kind.endswith(":"):
            found = snapshot.find(kind, rest[0])
            assert (found.version or "-", found.path) == (rest[1], str(base / rest[2]))
