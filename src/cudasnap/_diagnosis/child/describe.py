"""What an interpreter says of its environment. Another one runs this file, so it needs only Python 3.8."""

from __future__ import annotations

import os
import platform
import site
import sys
import sysconfig
from typing import Any


def describe() -> dict[str, Any]:
    """The fields of an `Environment`, less `python`. Its markers are those that differ among interpreters."""
    paths = sysconfig.get_paths()
    is_virtual = sys.prefix != sys.base_prefix
    user_site = None if is_virtual else site.getusersitepackages()
    return {
        "prefix": sys.prefix,
        "search_path": [entry for entry in sys.path if isinstance(entry, str)],
        "sites": list(dict.fromkeys(filter(None, [paths["purelib"], paths["platlib"], user_site]))),
        "user_site": user_site,
        "markers": {
            "python_version": "{}.{}".format(*sys.version_info),
            "python_full_version": platform.python_version(),
            "platform_python_implementation": platform.python_implementation(),
            "implementation_name": sys.implementation.name,
            "implementation_version": "{}.{}.{}".format(*sys.implementation.version),
        },
        "is_externally_managed": not is_virtual and os.path.isfile(f"{paths['stdlib']}/EXTERNALLY-MANAGED"),
    }
