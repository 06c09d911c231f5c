"""Install ftrans as users do, each time into an empty environment outside the checkout.

    python tools/check_installs.py                 # the wheel, the sdist and a git URL
    python tools/check_installs.py lowest          # the oldest dependencies that are allowed
    python tools/check_installs.py newest --python python3.14

The first three run the self-check and the demo with no compiler on the PATH. `lowest` and `newest`
run the core tests against the installed package. All of them take the last commit, not the
working tree.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
USER_WAYS, TEST_WAYS = ("wheel", "sdist", "git"), ("lowest", "newest")
# Between them these use every dependency, the compiler and the guards, which read bytecode.
CORE_TESTS = [
    "tests/test_public_api.py",
    "tests/test_doc_examples.py",
    "tests/test_tree.py",
    "tests/test_serialization.py",
    "tests/primitives",
    "tests/transforms",
    "tests/numpy/test_elementwise_table.py",
]


def run(*command, folder, **variables):
    inherited = {name: text for name, text in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(command, cwd=folder, env=inherited | variables, check=True)


def new_environment(python, folder, *requirements):
    run(python, "-m", "venv", folder, folder=folder.parent)
    inside = folder / "bin" / "python"
    run(inside, "-m", "pip", "install", "--quiet", *requirements, folder=folder)
    return inside


def lowest_dependencies(source):
    project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
    return [re.sub(r">=([^,]+).*", r"==\1", each) for each in project["dependencies"]]


def check_demo(python, source):
    folder = python.parent.parent
    shutil.copy(source / "examples" / "digits.py", folder)
    bare = {"PATH": str(python.parent), "FTRANS_CACHE_DIR": str(folder / "cache")}
    run(python, "-m", "ftrans", folder=folder, **bare)
    run(python, "digits.py", "--quick", folder=folder, **bare)


def check_tests(python, source, tests):
    """Run a copy of the tests that has no package beside it, so that they use the installed one."""
    copy = python.parent.parent / "checkout"
    shutil.copytree(source, copy, ignore=shutil.ignore_patterns("ftrans", "*.egg-info", "build"))
    run(python, "-m", "ftrans", folder=copy, FTRANS_CACHE_DIR="")
    run(python, "-m", "pytest", "-q", "--tb=short", *tests, folder=copy)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("ways", nargs="*", default=USER_WAYS)
    parser.add_argument("--python", default=sys.executable, help="for the new environments")
    parser.add_argument("--tests", nargs="+", default=CORE_TESTS, help="in place of the core tests")
    options = parser.parse_args()
    if unknown := set(options.ways) - {*USER_WAYS, *TEST_WAYS}:
        parser.error(f"{', '.join(sorted(unknown))}: use {', '.join(USER_WAYS + TEST_WAYS)}")
    if (interpreter := shutil.which(options.python)) is None:
        parser.error(f"there is no program {options.python}")
    with TemporaryDirectory(prefix="ftrans-installs-") as name:
        folder, source = Path(name), Path(name, "source")
        run("git", "clone", "--quiet", ROOT, source, folder=folder)
        run(sys.executable, "-m", "build", "--quiet", "--outdir", folder, source, folder=folder)
        (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
        requirements = {
            "wheel": [f"{wheel}[demo]"],
            "sdist": [f"{sdist}[demo]"],
            "git": [f"ftrans[demo] @ git+file://localhost{source}"],
            "lowest": [f"{wheel}[testing]", "pytest", "mpmath", *lowest_dependencies(source)],
            "newest": [f"{wheel}[testing]", "pytest", "mpmath"],
        }
        for way in options.ways:
            print(f"== {way}", flush=True)
            python = new_environment(os.path.abspath(interpreter), folder / way, *requirements[way])
            if way in USER_WAYS:
                check_demo(python, source)
            else:
                check_tests(python, source, options.tests)
    print(f"Passed: {', '.join(options.ways)}")


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"Failed: {' '.join(map(str, error.cmd))}")
