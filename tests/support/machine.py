"""A machine in a directory, on which tests run real processes.

It hides the host's own CUDA, and the CUDA wheels and frameworks of the environment that runs the tests.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from msgspec.structs import replace

import cudasnap
from cudasnap import Snapshot
from support import own_packages, skeletons, wheels

# What a hit imports besides its own modules, in a checkout. A wheel's build has done that work already.
UNBUILT_MODULES = {"cudasnap._sources"} if Path(cudasnap.__file__).parents[1].name == "src" else set()


def lookup_was_hit(stderr):
    """Whether a process, run with CUDASNAP_DEBUG=1, says that each of its snapshots came from the cache."""
    verdicts = re.findall(r"(?m)^cudasnap: snapshot: (hit|miss)\b", stderr)
    assert verdicts, f"the process reported neither a hit nor a miss:\n{stderr}"
    return "miss" not in verdicts


@dataclass(frozen=True, eq=False)
class Lookup:
    """It unpacks and compares as `(snapshot, was_hit)`."""

    snapshot: Snapshot
    stderr: str

    @property
    def was_hit(self):
        return lookup_was_hit(self.stderr)

    def __iter__(self):
        return iter((self.snapshot, self.was_hit))

    def __eq__(self, other):
        return tuple(self) == tuple(other)


class Machine:
    def __init__(self, base):
        self.base = Path(base)
        self.root = self.base / "root"  # stands for "/"
        self.site = self.base / "site"
        self.cache = self.base / "cache"
        self.cwd = self.base / "cwd"
        for directory in (self.root, self.site, self.cwd, self.base / "home"):
            directory.mkdir(parents=True)
        self.sites = [self.site]
        self.env = {
            "HOME": str(self.base / "home"),
            "PATH": str(self.root / "usr/bin"),
            "LANG": "C.UTF-8",
            "CUDASNAP_SYSROOT": str(self.root),
            "CUDASNAP_CACHE_DIR": str(self.cache),
        }
        self._startup = self.base / "startup"
        self._views = own_packages.hide(self._startup)

    @property
    def package_dirs(self):
        """Where its processes find our dependencies. One started with -S needs these on its `sys.path`."""
        return [self._views.get(entry, entry) for entry in own_packages.site_dirs()]

    def reveal_own_packages(self):
        """Let discovery see the CUDA wheels and frameworks of the environment that runs the tests."""
        self._views = {}

    def use(self, *requirements):
        """Put real wheels on the end of PYTHONPATH. The directory is shared: do not change it."""
        self.sites.append(wheels.site(*requirements))
        return self.sites[-1]

    def install(self, *requirements, into=None):
        """Copy real wheels into this machine's own site directory."""
        return shutil.copytree(wheels.site(*requirements), into or self.site, dirs_exist_ok=True)

    def add_toolkit(self, release, at=None, **options):
        """A skeleton of NVIDIA's toolkit, by default in /usr/local/cuda-<release>."""
        return skeletons.toolkit(at or self.root / f"usr/local/cuda-{release}", release, **options)

    def add_wheels(self, release, *parts, into=None):
        """Skeleton wheels, such as ("12.9", "nvrtc", "runtime"). With no parts, a whole set for NVRTC."""
        return skeletons.wheels(into or self.site, release, parts or skeletons.NVRTC_SET)

    def add_driver(self, version, at="usr/lib/x86_64-linux-gnu"):
        return skeletons.library(self.root / at, "cuda", "1", version)

    def link(self, path, target):
        """Create or repoint a link under the root."""
        link = self.root / path
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(target)
        return link

    def lookup(self, cuda=None, *, env=None, **options):
        """The snapshot that a new process gets, and whether it came from the cache."""
        code = f"import cudasnap; print(cudasnap.get_snapshot(cuda={cuda!r}).to_json())"
        done = self.python("-c", code, env={**(env or {}), "CUDASNAP_DEBUG": "1"}, **options)
        assert done.returncode == 0, done.stderr
        return Lookup(Snapshot.from_json(done.stdout), done.stderr)

    def discover(self, cuda=None, *, platform=None, prefix=None, **changes):
        """A fresh discovery in this process, which is quicker and can stand in for another platform."""
        # Imported here, so that tests of the public interface also run against an older release.
        from cudasnap._discovery.probe import Probe
        from cudasnap._discovery.search import search
        from cudasnap._host import Host
        from cudasnap._selection.select import select

        with self.in_this_process(**changes):
            host = Host(cuda)
        host.platform = platform or "linux-x86_64"
        host.prefix = str(prefix or self.base / "venv")
        return replace(select(search(Probe(host)), cuda, host.platform)[0], prefix=sys.prefix)

    @contextmanager
    def in_this_process(self, **changes):
        sites = [*map(str, self.sites), *(entry for entry in sys.path if "-packages" not in entry)]
        with patch.dict(os.environ, self.environ(**changes), clear=True), patch.object(sys, "path", sites):
            yield

    def environ(self, **changes):
        """The environment of a process on this machine. None removes a variable."""
        env = {**self.env, "PYTHONPATH": os.pathsep.join(map(str, self.sites)), **changes}
        if self._views:
            env["PYTHONPATH"] = os.pathsep.join(str(d) for d in (env["PYTHONPATH"], self._startup) if d)
        return {name: str(value) for name, value in env.items() if value is not None}

    def popen(self, *arguments, env=None, **options):
        """Start the interpreter."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.cwd, "text": True, "errors": "surrogateescape", **pipes, **options}
        command = [sys.executable, *map(str, arguments)]
        return subprocess.Popen(command, env=self.environ(**env or {}), **options)

    def python(self, *arguments, timeout=300, **options):
        """Run the interpreter to its end."""
        with self.popen(*arguments, **options) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            except BaseException:
                process.kill()
                raise
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def command(self, *arguments, **options):
        """Run `snapshot`."""
        return self.python("-m", "cudasnap", *arguments, **options)

    def run(self, code, **options):
        """Run code in a new process, with `cudasnap` imported, and return what it leaves in `result`."""
        script = f"import cudasnap\nresult = None\n{textwrap.dedent(code)}\n"
        done = self.python("-c", script + "import json; print('\\n' + json.dumps(result))", **options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])
