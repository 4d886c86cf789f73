"""Builds Maven, Go and npm projects, and installs conda-forge programs, into the test cache.

The cache is $TRIWIRE_TEST_CACHE, or .cache/ in the checkout. A project is copied there and built
once for each version of its files, so nothing generated lands in the source tree.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

CHECKOUT = Path(__file__).parent.parent
CACHE = Path(os.environ.get("TRIWIRE_TEST_CACHE", CHECKOUT / ".cache")).absolute()
BUILD_SECONDS = 900


def maven(project: Path) -> str:
    """Compile the project that has this pom.xml directory, and return its class path."""
    goals = ["compile", "dependency:copy-dependencies"]
    target = _built(project, ["mvn", "--batch-mode", "--quiet", *goals]) / "target"
    return os.pathsep.join([str(target / "classes"), str(target / "dependency" / "*")])


def go(project: Path) -> Path:
    """Build the main package in this go.mod directory, and return the program."""
    command = ["go", "build", "-mod=mod", "-buildvcs=false", "-o", "program", "."]
    return _built(project, command) / "program"


def npm(project: Path) -> Path:
    """Return a copy of this package.json directory with its dependencies installed."""
    return _built(project, ["npm", "install", "--no-audit", "--no-fund", "--no-package-lock"])


def conda(name: str, *packages: str) -> Path:
    """Return the prefix of an environment of this name that holds these conda-forge packages."""
    prefix = CACHE / "conda" / name
    with _unless_done(prefix) as needed:
        if needed:
            create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(prefix)]
            _run([*create, "--channel", "conda-forge", *packages], CACHE)
    return prefix


def _built(project: Path, command: list[str]) -> Path:
    digest = hashlib.sha256(" ".join(command).encode())
    for path in sorted(project.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(bytes(path.relative_to(project)) + path.read_bytes())
    copy = CACHE / "builds" / f"{project.name}-{digest.hexdigest()[:12]}"
    with _unless_done(copy) as needed:
        if needed:
            shutil.copytree(project, copy)
            _run(command, copy)
    return copy


@contextmanager
def _unless_done(directory: Path):
    """Say whether a directory is still to be made, while other test workers wait."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    done = directory / ".done"
    with directory.with_name(f"{directory.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        needed = not done.exists()
        if needed:
            shutil.rmtree(directory, ignore_errors=True)
        yield needed
        done.touch()


def _run(command: list[str], directory: Path) -> None:
    if shutil.which(command[0]) is None:
        raise RuntimeError(f"this needs {command[0]} on PATH; see CONTRIBUTING.md")
    ended = subprocess.run(
        ["nice", *command], cwd=directory, capture_output=True, text=True, timeout=BUILD_SECONDS
    )
    if ended.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{ended.stdout}{ended.stderr}")
