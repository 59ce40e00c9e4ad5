"""The transcripts in the manual that need a CUDA build of torch."""

import shutil

import pytest
from frameworks.environments import Environment, build_cudasnap, download, read_lock
from manual.pages import blocks_of
from manual.transcripts import assert_shows, commands_of

pytestmark = pytest.mark.frameworks

OTHER_NCCL = "nvidia-nccl-cu12==2.21.5"


@pytest.mark.parametrize("page, intruders", [("README.md", [OTHER_NCCL]), ("docs/tutorial.md", [])])
def test_the_check_prints_what_the_page_shows(tmp_path, page, intruders):
    # The stack of numba-cuda has the headers that torch lacks.
    download(*intruders, *read_lock()["numba-cuda"])
    environment = Environment(tmp_path, build_cudasnap(tmp_path / "cudasnap"), "torch")
    if intruders:
        environment.install(*intruders)
    blocks = [block for block in blocks_of(page) if block.marks.get("run by", "").endswith("test_pages.py")]
    assert blocks
    for block in blocks:
        for command, shown in commands_of(block):
            printed = environment.run("sh", "-c", f"{command} 2>&1").stdout
            assert_shows(shown, printed.replace(str(environment.prefix), "/venv"), block.where)
    shutil.rmtree(environment.prefix)
