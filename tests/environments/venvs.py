"""Virtual environments on a Machine, for cudasnap to examine or to be installed in."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import cudasnap


class Venv:
    def __init__(self, machine, prefix):
        self.machine, self.prefix = machine, Path(prefix)
        self.python = self.prefix / "bin/python"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))
        venv.create(prefix, symlinks=True)

    def add_wheels(self, release, *parts):
        self.machine.add_wheels(release, *parts, into=self.site)
        return self

    def add_cudasnap(self):
        """Make cudasnap and its dependencies importable there, as an editable install would."""
        directories = [Path(cudasnap.__file__).parents[1], *self.machine.package_dirs]
        (self.site / "cudasnap.pth").write_text("".join(f"{each}\n" for each in directories))
        return self

    def command(self, *arguments, env=None, cwd=None):
        """Run `snapshot` with this environment's Python."""
        return subprocess.run(
            [self.python, "-m", "cudasnap", *map(str, arguments)],
            env=self.machine.environ(**env or {}),
            cwd=cwd or self.machine.cwd,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=120,
        )

    def files(self):
        return {path: path.lstat().st_mtime_ns for path in self.prefix.rglob("*")}


def printed_json(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def older_python(*versions):
    """The first of these Pythons that is installed beside this one by pyenv, or is on PATH."""
    for version in versions:
        for candidate in [*Path(sys.base_prefix).parent.glob(f"{version}.*/bin/python"), f"python{version}"]:
            try:
                code = "import sys; print(sys.executable)"
                return subprocess.check_output([candidate, "-c", code], text=True).strip()
            except (OSError, subprocess.CalledProcessError):
                continue
    return None
