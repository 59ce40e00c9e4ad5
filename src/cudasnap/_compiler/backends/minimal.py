"""When NVRTC may be given `--minimal`, which takes a sixth off a small kernel's compile.

That option leaves out part of the header that NVRTC reads ahead of every source: textures, surfaces, and the
runtime's types and functions. It is passed only where no text could name any of those. It then changes
neither the binary nor the errors, so a failure needs no second run.
"""

from cudasnap._request import Request

# The releases whose headers were compared with and without it. A later one may leave out other names.
_FIRST_RELEASE, _LAST_RELEASE = (12, 4), (13, 5)
# Each name that is left out has one of these in it: in any letter case, or else as written.
_PARTS_IN_ANY_CASE = ("cuda", "tex", "surf")
_PARTS = ("CU", "_VERSION", "PATCH_LEVEL", "RESOURCE_ABI", "libraryProperty", "<<<")
# With one of these, the code may have a name that its text does not show.
_HIDES_NAMES = ("include", "import", "##", "%:", "??", "\\\n", "\\\r", "\\u", "\\U")
# A larger source gains nothing that shows.
_MAX_SOURCE_SIZE = 1 << 16


def suits_minimal(request: Request, release: tuple[int, int]) -> bool:
    job = request.job
    if not _FIRST_RELEASE <= release <= _LAST_RELEASE or len(job.source) > _MAX_SOURCE_SIZE:
        return False
    if request.has_debug_info or job.output == "ltoir":  # these may describe what the code does not use
        return False
    options = " ".join(job.options)
    text = " ".join([job.source, *job.kernels, options])
    if "minimal" in options or any(part in text for part in _PARTS + _HIDES_NAMES):
        return False
    return not any(part in text.lower() for part in _PARTS_IN_ANY_CASE)
