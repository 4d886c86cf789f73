"""Triwire installed in each way, in a project that has its own `broker` and `protocols`."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from compat.toolchains import CHECKOUT

pytestmark = pytest.mark.own

EXAMPLE = CHECKOUT / "examples" / "order_flow"
EXPECTED = (EXAMPLE / "README.md").read_text().split("```text\n")[1].split("```")[0]
OWNED = 'OWNER = "the user"\n'
USERS_PROJECT = """
build-system = {requires = ["setuptools>=77"], build-backend = "setuptools.build_meta"}
project = {name = "broker", version = "1"}
"""
USERS_TESTS = """
import os, subprocess, sys
from urllib.request import urlopen

import broker, pika, protocols.mine, pytest

def test_the_fixture_serves(triwire):
    with pika.BlockingConnection(pika.URLParameters(triwire.amqp_url)) as connection:
        assert connection.channel().queue_declare("q").method.queue == "q"
    assert b"<html" in urlopen(triwire.http_url).read()
    assert broker.OWNER == protocols.mine.OWNER == "the user"
    assert len(protocols.__path__) == 1

@pytest.mark.parametrize("command", [[sys.prefix + "/bin/triwire"], [sys.executable, "-mtriwire"]])
def test_the_command_serves(command):
    ports = [f"--{protocol}-port=0" for protocol in ("kafka", "amqp", "mqtt", "http")]
    serve = [*command, "serve", "--memory", "--stop-with-stdin", *ports]
    env = os.environ | {"PYTHONPATH": os.getcwd()}
    with subprocess.Popen(serve, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        url = "http://" + server.stdout.readline().decode().split("http=")[1].strip()
        assert b"no queues" in subprocess.check_output([*command, "queue", "list", "--url", url])
    assert server.returncode == 0
"""
IMPORTABLE = """
from importlib.util import find_spec
names = "triwire triwire__mypyc broker protocols tests compat bench"
print(*filter(find_spec, names.split()))
"""


def output_of(*command, cwd, **env):
    env = os.environ | {"PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": "1"} | env
    ended = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


class Project:
    """A user's virtual environment, with `protocols/` (no `__init__.py`) and `src/broker`."""

    def __init__(self, directory):
        self.directory = directory
        venv.create(directory / ".venv", with_pip=True)
        files = {
            "pyproject.toml": USERS_PROJECT,
            "src/broker/__init__.py": OWNED,
            "src/broker/errors.py": OWNED,  # Triwire's `broker` has a module of this name too
            "protocols/mine.py": OWNED,
            "test_mine.py": USERS_TESTS,
            "order_flow.py": (EXAMPLE / "order_flow.py").read_text(),
        }
        for name, text in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text)
        self.install("kafka-python", "pika", "paho-mqtt", "pytest")

    def run(self, program, *arguments, **env):
        return output_of(Path(".venv/bin", program), *arguments, cwd=self.directory, **env)

    def install(self, *arguments, **env):
        self.run("pip", "install", "--constraint", CHECKOUT / "constraints.txt", *arguments, **env)

    def uninstall(self, *names):
        self.run("pip", "uninstall", "--yes", *names)

    def importable(self):
        return self.run("python", "-P", "-c", IMPORTABLE).split()

    def assert_both_work(self):
        assert "3 passed" in self.run("pytest", "test_mine.py")


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture
def project(shared_project):
    yield shared_project
    shared_project.uninstall("triwire", "broker")


@pytest.fixture
def source(tmp_path):
    """A copy of the checkout's files as they are, committed or not."""
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "node_modules")
    return shutil.copytree(CHECKOUT, tmp_path / "source", ignore=ignored)


def install_and_use(project, *requirement, **env):
    """Install Triwire and then the user's editable `broker`. Returns what --version says."""
    project.install(*requirement, **env)
    assert project.importable() == ["triwire"]
    project.install("--editable", ".")
    project.assert_both_work()
    assert project.run("python", "order_flow.py") == EXPECTED
    return project.run("triwire", "--version")


def built_wheel():
    output_of("make", "wheel", cwd=CHECKOUT)
    (wheel,) = (CHECKOUT / ".cache" / "wheel").glob("*.whl")
    return wheel


def test_the_example_prints_what_its_readme_says(tmp_path):
    script = EXAMPLE / "order_flow.py"

    assert output_of(sys.executable, script, cwd=tmp_path, PYTHONPATH=str(CHECKOUT)) == EXPECTED


@pytest.mark.extended
def test_a_built_wheel_is_compiled_and_works(project):
    assert "(compiled," in install_and_use(project, built_wheel())


@pytest.mark.extended
def test_installing_or_removing_triwire_or_another_broker_harms_neither(project):
    wheel = built_wheel()
    owner = ["python", "-c", "import broker.errors; print(broker.OWNER, broker.errors.OWNER)"]

    project.install(".")
    project.install(wheel)
    project.assert_both_work()

    project.uninstall("triwire")
    assert project.importable() == ["broker"]
    assert project.run(*owner) == "the user the user\n"

    project.install(wheel)
    project.uninstall("broker")
    assert project.importable() == ["triwire"]
    assert project.run("python", "order_flow.py") == EXPECTED


@pytest.mark.extended
def test_a_git_url_installs_and_works_with_no_c_compiler(project, source):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in ["init"], ["add", "."], ["commit", "--message=Triwire"]:
        output_of(*git, *command, cwd=source)
    no_compiler = {"CC": str(source / "no-compiler"), "TRIWIRE_COMPILE": ""}

    assert "(interpreted," in install_and_use(project, f"git+{source.as_uri()}", **no_compiler)


@pytest.mark.extended
def test_an_sdist_installs_and_works(project, source, tmp_path):
    project.run("pip", "install", "build")
    project.run("python", "-m", "build", "--sdist", "--outdir", tmp_path, source)
    (sdist,) = tmp_path.glob("*.tar.gz")

    assert "(interpreted," in install_and_use(project, sdist, TRIWIRE_COMPILE="off")


@pytest.mark.extended
def test_an_editable_install_works_and_is_never_compiled(project, source):
    assert "(interpreted," in install_and_use(project, "--editable", source, TRIWIRE_COMPILE="on")
