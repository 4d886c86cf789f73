"""`examples/testing`, run as its README says."""

import os
import shlex
import subprocess
import sys

import pytest

from compat.toolchains import CHECKOUT

pytestmark = pytest.mark.own
EXAMPLE = CHECKOUT / "examples" / "testing"


def output_of(command, **variables):
    variables = os.environ | {"PYTHONPATH": str(CHECKOUT)} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    ended = subprocess.run(command, cwd=EXAMPLE, env=variables, timeout=150, **pipes)
    assert ended.returncode == 0 and "Traceback" not in ended.stdout, ended.stdout
    return ended.stdout


@pytest.mark.extended
def test_the_python_tests_pass():
    options = ["-p", "triwire._plugin", "-p", "no:cacheprovider", "--capture=no"]

    said = output_of([sys.executable, "-m", "pytest", *options], PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")

    assert "8 passed" in said


@pytest.mark.extended
def test_the_node_test_passes(tmp_path):
    command = tmp_path / "triwire"
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m triwire "$@"\n')
    command.chmod(0o755)

    said = output_of(["node", "--test"], PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    assert "pass 1" in said
