"""The manual's pages, and the code blocks in them. docs/extending.md explains the marks."""

import re
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

PROJECT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (PROJECT / "docs").glob("*.md"))]

MARKS = ("not run", "run by", "copy of", "file", "needs", "continues", "fails")
RUNNABLE = ("python", "sh", "console")
NOT_CODE = ("text", "json", "mermaid")

_BLOCK = re.compile(
    r"(?P<marks>(?:^ *<!--.*-->\n)*)^ *```(?P<language>.*)\n(?P<text>(?:.*\n)*?) *```$", re.MULTILINE
)
_MARK = re.compile(r"<!-- *(.*?)(?:: *(.*?))? *-->")


@dataclass(frozen=True)
class Block:
    where: str  # such as "README.md:12"
    language: str
    text: str
    marks: dict[str, str]

    @property
    def is_run_here(self):
        return self.language in RUNNABLE and not self.marks.keys() & {"not run", "run by", "copy of", "file"}

    @property
    def needs(self):
        return set(re.findall(r"\w+", self.marks.get("needs", "")))


def read(page):
    return (PROJECT / page).read_text(encoding="utf-8")


def prose_of(page):
    return _BLOCK.sub("", read(page))


def blocks_of(page):
    """In order. A block that continues another is joined to it."""
    text, blocks = read(page), []
    for found in _BLOCK.finditer(text):
        line = text.count("\n", 0, found.start("language")) + 1
        marks = dict(_MARK.findall(found["marks"]))
        block = Block(f"{page}:{line}", found["language"], textwrap.dedent(found["text"]), marks)
        if "continues" in marks:
            at = max(index for index, each in enumerate(blocks) if each.language == block.language)
            first = blocks[at]
            needs = {"needs": " ".join(first.needs | block.needs)}
            blocks[at] = replace(first, text=first.text + block.text, marks=first.marks | marks | needs)
        else:
            blocks.append(block)
    return blocks
