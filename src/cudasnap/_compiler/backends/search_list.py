"""What gcc and clang print, when they are asked to, of the directories in which they look for headers."""

import re

_ABSENT_DIR = r'(?m)^ignoring nonexistent directory "(.*)"'
_DEMOTED_DIR = r'(?m)^ignoring duplicate directory "(.*)"\n  as it is a non-system directory'
_SEARCH_LIST = r'(?ms)^#include "\.\.\." search starts here:$(.*?)^End of search list\.\n'
_REMARK = r"(?m)^(?:clang -cc1 version|ignoring \w+ directory|  as it is a non-system directory) .*\n"


def read_search_list(log: str) -> list[str] | None:
    """The directories in order, by the last list in the log. None if it has none."""
    lists = re.findall(_SEARCH_LIST, log)
    if not lists:
        return None
    # It does not say where an absent directory would come, so each counts as the first.
    return list(dict.fromkeys(re.findall(_ABSENT_DIR, log) + re.findall(r"(?m)^ (.+)", lists[-1])))


def read_demoted_dirs(log: str) -> list[str]:
    """The directories whose `-I` was ignored, because they are system directories too."""
    return re.findall(_DEMOTED_DIR, log)


def without_search_list(log: str) -> str:
    return re.sub(_REMARK, "", re.sub(_SEARCH_LIST, "", log))
