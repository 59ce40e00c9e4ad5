"""What a page says that its code prints, and whether the code did."""

import re


def commands_of(block):
    """Each `$ ` command of a console block, with the output that is shown for it."""
    return re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block.text)


def shown_by_comments(code):
    """The comment after a `print(...)` is its output. Other prints may come in between."""
    return "...\n".join(["", *re.findall(r"(?m)^ *print\(.*\)  # (.*\n)", code), ""])


def assert_shows(shown, printed, where):
    """`...` stands for any text. Spacing and the version of Python do not count."""
    pattern = ".*".join(re.escape(_plain(part)) for part in shown.split("..."))
    assert re.fullmatch(pattern, _plain(printed)), f"{where} shows\n{shown}\nbut it printed\n{printed}"


def _plain(text):
    return " ".join(re.sub(r"(?i)(python ?3)\.[\d.]+", r"\1", text).split())
