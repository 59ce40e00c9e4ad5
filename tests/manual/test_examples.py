"""Each code block of the manual runs and prints what its page shows, or is marked with the reason why not."""

import pytest
from manual import pages
from manual.pages import Block
from manual.reader import Reader


def with_examples():
    for page in pages.PAGES:
        blocks = [block for block in pages.blocks_of(page) if block.is_run_here or "file" in block.marks]
        uses_torch = any("import torch" in block.text for block in blocks)
        if blocks:
            yield pytest.param(page, marks=[pytest.mark.torch] * uses_torch)


@pytest.fixture
def reader(machine, driver_dir):
    return Reader(machine, driver_dir)


@pytest.mark.parametrize("page", list(with_examples()))
def test_a_reader_can_follow_the_page(reader, page):
    for block in pages.blocks_of(page):
        reader.follow(block)


@pytest.mark.parametrize("page", pages.PAGES)
def test_each_block_is_run_or_says_why_not(page):
    for block in pages.blocks_of(page):
        marks = block.marks
        assert marks.keys() <= set(pages.MARKS) and block.needs <= {"GPU", "nvcc"}, block.where
        if "run by" in marks:
            assert page in pages.read(marks["run by"]), f"{block.where}: that test does not name the page"
        elif "copy of" in marks:
            assert marks["copy of"].startswith("examples/"), block.where
            assert pages.read(marks["copy of"]).partition('"""\n\n')[2] == block.text, block.where
        elif not (block.is_run_here or block.language in pages.NOT_CODE):
            assert marks.get("file") or marks.get("not run"), f"{block.where} needs a mark"


def test_later_blocks_build_on_earlier_ones(reader, tmp_path):
    (page := tmp_path / "page.md").write_text("""
```sh
mkdir inner && cd inner && export WORD=kept
```
```python
import os
word = os.environ["WORD"]
```
<!-- continues -->
```python
print(word, os.getcwd())  # kept /project/inner
```
<!-- fails -->
```console
$ snapshot find nvcc
error: tool nvcc was not found...
```
""")
    blocks = pages.blocks_of(page)
    assert [block.language for block in blocks] == ["sh", "python", "console"]
    for block in blocks:
        reader.follow(block)


@pytest.mark.parametrize(
    "language, text, marks",
    [
        ("python", "print(1 + 1)  # 3\n", {}),
        ("python", "raise SystemExit(1)\n", {}),
        ("sh", "false\ntrue\n", {}),
        ("sh", "false && true\n", {}),
        ("sh", "true\n", {"fails": ""}),
        ("console", "$ echo one two\none\n", {}),
        ("console", "echo no prompt\n", {}),
    ],
)
def test_a_wrong_block_is_caught(reader, language, text, marks):
    with pytest.raises(AssertionError, match=r"page\.md:1"):
        reader.follow(Block("page.md:1", language, text, marks))
