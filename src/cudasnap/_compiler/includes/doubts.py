"""Signs that the compiler did not see a header as we do, for where its file calls cannot be watched.

`cudasnap._compiler.workers.file_watch` explains the fault, and catches it exactly in a worker on Linux.
Elsewhere only its traces can be seen. Each also has an innocent cause, such as an `#if` that was false, so a
*doubt* only asks for a second run to compare with.
"""

from collections.abc import Iterator
from itertools import count

from cudasnap._compiler.includes.dependencies import Dependencies
from cudasnap._compiler.includes.graph import IncludeGraph
from cudasnap._compiler.includes.resolver import IN_INCLUDE_DIRS


def doubt_success(dependencies: Dependencies) -> Iterator[str]:
    graph = dependencies.graph
    resolver = graph.resolver
    for match in graph.not_followed:
        for skip in count(match.skip + 1) if match.path else ():
            later = resolver.find(match.start, match.name, skip)
            if later is None:
                break
            if dependencies.was_traced(later):
                yield f"the compiler read {later} and not {match.path}"
    for text_start, match in dependencies.header_tests:
        if match.path is None or dependencies.was_traced(match.path):
            continue
        # The toolkit tests for its own headers in most compiles, which would then all run twice.
        if graph.is_users_text(text_start) or resolver.path.is_users(match.path):
            yield f"a __has_include finds {match.path}, which the compiler did not read"


def doubt_failure(missing_header: str | None, users_headers: IncludeGraph) -> Iterator[str]:
    if missing_header is None:
        return
    if missing_header in users_headers.paths_by_name or users_headers.resolver.find(
        IN_INCLUDE_DIRS, missing_header
    ):
        yield f"the compiler did not find {missing_header}"
