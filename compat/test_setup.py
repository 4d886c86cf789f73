"""What setup.py builds when compiling fails. A stand-in for mypyc fails in each way."""

import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from compat.toolchains import CHECKOUT

pytestmark = [pytest.mark.own, pytest.mark.extended]

# The legacy backend puts the project, and so the stand-in, on the path.
PROJECT = """
build-system = {requires = ["setuptools>=77"], build-backend = "setuptools.build_meta:__legacy__"}
project = {name = "triwire", version = "1"}
"""
LEFT_BY_AN_EARLIER_BUILD = f"build/lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}"
FAILURES = {
    "refusal": ("raise SystemExit(1)", "mypyc failed"),
    "bad C": (
        "return [Extension('broker.good', ['good.c']), Extension('broker.bad', ['bad.c'])]",
        "The C compiler failed",
    ),
}


def build(project, mypycify, mode):
    files = {
        "pyproject.toml": PROJECT,
        "triwire/__init__.py": "",
        "broker/__init__.py": "",
        "protocols/__init__.py": "",
        f"{LEFT_BY_AN_EARLIER_BUILD}/broker/__init__.py": "",
        "build/lib/broker/__init__.py": "",
        "good.c": "int good;",
        "bad.c": "not C",
        "mypyc/__init__.py": "",
        "mypyc/build.py": f"from setuptools import Extension\ndef mypycify(*_, **__): {mypycify}",
    }
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(f"{text}\n")
    shutil.copy(CHECKOUT / "setup.py", project)
    command = [sys.executable, "-m", "pip", "wheel", "--verbose", "--wheel-dir=dist", "."]
    env = os.environ | {"TRIWIRE_COMPILE": mode}
    return subprocess.run(
        command, cwd=project, env=env, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize(("mypycify", "said"), FAILURES.values(), ids=FAILURES)
def test_a_failure_to_compile_gives_an_interpreted_wheel_and_says_so(tmp_path, mypycify, said):
    ended = build(tmp_path, mypycify, mode="")

    (line,) = [it for it in ended.stderr.splitlines() if "Triwire will be interpreted" in it]
    assert said in line
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {it for it in archive.namelist() if ".dist-info/" not in it} == {
            "triwire/__init__.py",
            "triwire/_private/broker/__init__.py",
            "triwire/_private/protocols/__init__.py",
        }


def test_it_fails_the_build_where_compiling_is_demanded(tmp_path):
    mypycify, said = FAILURES["refusal"]

    ended = build(tmp_path, mypycify, mode="on")

    assert ended.returncode == 1
    assert said in ended.stderr
    assert not list(tmp_path.glob("dist/*"))
