"""What a new user meets first: the import, `python -m ftrans` and missing extras."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import ftrans
from ftrans import __main__ as command


def python(*arguments, **variables):
    folder = Path(ftrans.__file__).parent.parent
    environment = {**os.environ, "PYTHONPATH": str(folder), **variables}
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=300
    )


def test_import_leaves_the_heavy_parts_for_first_use():
    finished = python(
        "-c",
        "import sys, ftrans; print(*sys.modules);"
        "ftrans.nn.relu, ftrans.random.key, ftrans.optim.adam, ftrans.scipy.special.erf",
    )
    assert finished.returncode == 0, finished.stderr
    heavy = {"scipy", "llvmlite", "safetensors", "hypothesis", "cupy", "mpi4py"}
    heavy |= {"ftrans.compiler", "ftrans.nn", "ftrans.optim", "ftrans.scipy"}
    assert heavy & set(finished.stdout.split()) == set()


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="no attribute 'nothing'"):
        _ = ftrans.nothing


def test_the_command_reports_and_checks():
    finished = python("-m", "ftrans", FTRANS_NUM_THREADS="3", FTRANS_VECTOR_LANES="4")
    assert finished.returncode == 0, finished.stderr
    lines = {" ".join(line.split()) for line in finished.stdout.splitlines()}
    assert {f"ftrans {ftrans.__version__}", "threads 3", "vector width 128 bits"} <= lines
    assert "passed on cpu:0" in finished.stdout


def test_the_self_check_notices_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr(ftrans.numpy, "tanh", ftrans.numpy.sin)
    monkeypatch.setattr(sys, "argv", ["ftrans"])
    assert command.main() == 1
    assert "FAILED on cpu:0" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("package", "use", "extra"),
    [
        ("hypothesis", "ftrans.testing.strategies", "testing"),
        ("mpi4py", "ftrans.distributed.initialize()", "mpi"),
        ("cupy", "ftrans.devices('gpu')", "cuda1"),
    ],
)
def test_a_missing_extra_gives_its_install_command(package, use, extra):
    code = f"import sys; sys.modules[{package!r}] = None; import ftrans; {use}"
    finished = python("-c", code, PMI_SIZE="2")  # a job of one process needs no MPI
    message = finished.stderr.splitlines()[-1]
    assert "pip install" in message
    assert f"ftrans[{extra}" in message
