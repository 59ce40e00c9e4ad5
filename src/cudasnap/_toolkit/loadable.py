"""The directories that let another program load the set's libraries by name, and nothing else.

A directory that holds only the set's libraries goes on the loader's path as it is, so that each library finds
the files beside it. Any other would bring a second major, a stub or a library such as conda's libstdc++ with
it. So its libraries are linked into a tree, which also has the unversioned names that wheels lack.
"""

import os
import re
from fnmatch import fnmatchcase

from cudasnap._catalog.index import BY_ID
from cudasnap._catalog.locations import CUDA_LIBRARY_NAME
from cudasnap._discovery.names import parse_library
from cudasnap._library_file import LibraryFile
from cudasnap._model.snapshot import Component
from cudasnap._toolkit.layout import Layout
from cudasnap._toolkit.runpath import UNQUOTABLE

_SHARED_LIBRARY = re.compile(r".+\.(so(\.[0-9].*)?|dll)", re.IGNORECASE)


def plan_library_path(libraries: list[Component], is_windows: bool) -> tuple[list[str], Layout]:
    """The real directories to search, and the layout of a tree whose `lib` is searched after them."""
    layout = Layout()
    by_directory: dict[str, list[Component]] = {}
    for library in libraries:
        by_directory.setdefault(os.path.dirname(library.path), []).append(library)
    directories = []
    for directory, its_libraries in by_directory.items():
        names = list(filter(_SHARED_LIBRARY.fullmatch, layout.listdir(directory)))
        links = {name: path for each in its_libraries for name, path in _links(each, names).items()}
        # Unlike a run path, LD_LIBRARY_PATH is split at a semicolon too, as PATH is on Windows.
        is_nameable = ";" not in directory and (is_windows or not UNQUOTABLE.search(directory))
        if is_nameable and all(_belongs(directory, name, links, is_windows) for name in names):
            directories.append(directory)
            links = {name: path for name, path in links.items() if name not in names}
        for name, path in links.items():
            layout.files.setdefault(f"lib/{name}", path)
    return directories, layout


def _links(library: Component, names_beside: list[str]) -> dict[str, str]:
    """By each name that a program may ask for, the file of a library, of its parts or of its plug-ins."""
    directory = os.path.dirname(library.path)
    patterns = BY_ID[library.id].plugins
    plugins = (each for each in names_beside if any(fnmatchcase(each, pattern) for pattern in patterns))
    links: dict[str, str] = {}
    for path in (library.path, *library.parts, *(os.path.join(directory, each) for each in plugins)):
        # An override may name a file anything, and a part is known by the file behind its soname.
        soname = LibraryFile(path).soname or os.path.basename(path)
        links |= {os.path.basename(path): path, soname: path}
        if path == library.path and ".so." in soname:
            links[soname.partition(".so.")[0] + ".so"] = path
    return links


def _belongs(directory: str, name: str, links: dict[str, str], is_windows: bool) -> bool:
    """Whether a library in a directory is one of the set's, or a lesser one that was shipped with them."""
    real = os.path.realpath(os.path.join(directory, name))
    if name in links:
        return real == os.path.realpath(links[name])
    if parse_library(name, is_windows):  # a component: another name for a chosen file, or else a loser
        return real in map(os.path.realpath, links.values())
    return re.match(CUDA_LIBRARY_NAME, name) is not None
