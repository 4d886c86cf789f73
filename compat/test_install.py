"""The order flow example, run from the checkout and from Triwire installed elsewhere."""

import os
import shutil
import subprocess
import sys
import venv

import pytest

from compat.toolchains import CHECKOUT

pytestmark = pytest.mark.own

EXAMPLE = CHECKOUT / "examples" / "order_flow"
PROMISED = (EXAMPLE / "README.md").read_text().split("```text\n")[1].split("```")[0]
USERS_TEST = """
import broker, pika

def test_the_fixture_serves(triwire):
    assert broker.OWNER == "the user"
    with pika.BlockingConnection(pika.URLParameters(triwire.amqp_url)) as connection:
        assert connection.channel().queue_declare("q").method.queue == "q"
"""


def output_of(*command, cwd, **env):
    ended = subprocess.run(
        command, cwd=cwd, env=os.environ | env, capture_output=True, text=True, timeout=600
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def install_and_use(requirement, directory, **env):
    """Do as a user with a broker.py of their own would, and return what --version says."""
    venv.create(directory / "venv", with_pip=True)
    programs = directory / "venv" / "bin"
    shutil.copy(EXAMPLE / "order_flow.py", directory)
    (directory / "broker.py").write_text('OWNER = "the user"\n')
    (directory / "test_mine.py").write_text(USERS_TEST)
    wanted = [requirement, "kafka-python", "pika", "paho-mqtt", "pytest"]
    pinned = ["--constraint", CHECKOUT / "constraints.txt"]

    output_of(programs / "pip", "install", *pinned, *wanted, cwd=directory, **env)

    users = {"cwd": directory, "PYTHONPATH": str(directory)}
    assert output_of(programs / "python", "order_flow.py", **users) == PROMISED
    assert "1 passed" in output_of(programs / "pytest", "test_mine.py", **users)
    return output_of(programs / "triwire", "--version", **users)


def test_the_example_prints_what_its_readme_says(tmp_path):
    script = EXAMPLE / "order_flow.py"

    assert output_of(sys.executable, script, cwd=tmp_path, PYTHONPATH=str(CHECKOUT)) == PROMISED


@pytest.mark.extended
def test_a_built_wheel_is_compiled_and_works(tmp_path):
    output_of("make", "wheel", cwd=CHECKOUT)
    (wheel,) = (CHECKOUT / ".cache" / "wheel").glob("*.whl")

    assert "(compiled," in install_and_use(wheel, tmp_path)


@pytest.mark.extended
def test_a_git_url_installs_and_works_with_no_c_compiler(tmp_path):
    repository = tmp_path / "repository"  # of the files as they are, committed or not
    shutil.copytree(CHECKOUT, repository, ignore=shutil.ignore_patterns(".*", "*.egg-info"))
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in ["init"], ["add", "."], ["commit", "--message=Triwire"]:
        output_of(*git, *command, cwd=repository)
    no_compiler = {"CC": str(tmp_path / "no-compiler"), "TRIWIRE_COMPILE": ""}

    version = install_and_use(f"git+{repository.as_uri()}", tmp_path, **no_compiler)

    assert "(interpreted," in version
