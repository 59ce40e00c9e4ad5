"""A machine in a directory, on which tests run real processes. It hides the host's own CUDA."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from support import wheels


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

    def use(self, *requirements):
        """Put real wheels on the end of PYTHONPATH. The directory is shared: do not change it."""
        self.sites.append(wheels.site(*requirements))
        return self.sites[-1]

    def install(self, *requirements, into=None):
        """Copy real wheels into this machine's own site directory."""
        return shutil.copytree(wheels.site(*requirements), into or self.site, dirs_exist_ok=True)

    def environ(self, **changes):
        """The environment of a process on this machine. None removes a variable."""
        env = {**self.env, "PYTHONPATH": os.pathsep.join(map(str, self.sites)), **changes}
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
