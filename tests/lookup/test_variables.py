"""Environment variables, as people and their tools write them."""

import os

import pytest


@pytest.mark.parametrize("typed", ['"{}"', "'{}'", " {} ", ' " {} " '])
def test_a_variable_may_have_quotes_and_spaces(machine, typed):
    wanted = machine.add_toolkit("12.9", at=machine.base / "home/cuda")
    machine.add_wheels("12.9")
    variables = {
        "CUDASNAP_CACHE_DIR": "~/wanted",
        "CUDASNAP_CACHE_MAX_SIZE": "1G",
        "CUDASNAP_CUDA": "12",
        "CUDASNAP_SOURCES": "env",
        "CUDASNAP_DEBUG": "0",
        "CUDA_HOME": "~/cuda",
    }
    env = {name: typed.format(value) for name, value in variables.items()}
    done = machine.command("find", "tool", "nvcc", env=env)
    assert (done.stdout, done.stderr) == (f"{wanted}/bin/nvcc\n", "")
    assert list((machine.base / "home/wanted").rglob("*.entry"))
    assert os.listdir(machine.cwd) == []
