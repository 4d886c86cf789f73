"""Compiles the hot modules with mypyc when a wheel is built; without a C compiler, leaves them be.

TRIWIRE_COMPILE=off skips compiling, and TRIWIRE_COMPILE=on makes a missing compiler an error.
"""

import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import setup
from setuptools.command.build_ext import build_ext

# The modules that every message passes through, by package.
HOT = {
    "broker": "alarm client envelope journal keys log packing patterns",
    "broker/access": "user",
    "broker/delivery": "consumer cursor deadlines delays lease ledger source",
    "broker/queues": "backlog queue",
    "broker/routing": "binding destination exchange feed mesh router search trie",
    "broker/sessions": "outbound registry session terminal",
    "broker/shared_groups": "reader",
    "broker/store": "changes",
    "broker/store/local": "commit_log encoding index key_index log_index shard",
    "broker/topics": "murmur partition topic upkeep",
    "protocols": "link replies",
    "protocols/amqp": "channel confirms connection content deliveries publishing subscription",
    "protocols/amqp/codec": "frames properties reader tables",
    "protocols/kafka": "addressing connection fetch_session frames",
    "protocols/kafka/apis": "fetch produce",
    "protocols/kafka/codec": "primitives",
    "protocols/kafka/records": "batch builder entries intake walk",
    "protocols/mqtt": "attendant connection inlet meter outlet translation",
    "protocols/mqtt/codec": "fields kinds properties reasons replies",
    "triwire/_server": "clock",
}


def can_compile() -> bool:
    """Whether there is a C compiler that finds Python's headers and the system's."""
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "probe.c").write_text("#include <Python.h>\n")
        command = [*compiler, "-I", sysconfig.get_path("include"), "-c", "probe.c"]
        try:
            return subprocess.run(command, cwd=scratch, capture_output=True).returncode == 0
        except OSError:
            return False


def extensions() -> list:
    wish = os.environ.get("TRIWIRE_COMPILE")
    # An editable install is never compiled: its extensions would hide edits to the source.
    if "bdist_wheel" not in sys.argv or wish == "off":
        return []
    if wish != "on" and not can_compile():
        print("No C compiler with Python's headers: Triwire will be interpreted.", file=sys.stderr)
        return []
    from mypyc.build import mypycify

    files = [f"{package}/{name}.py" for package, names in HOT.items() for name in names.split()]
    # Libraries that only the other modules use are missing from the build's environment.
    checks = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    return mypycify(
        [*checks, *files], opt_level="2", debug_level="0", multi_file=True, group_name="triwire"
    )


class ParallelBuild(build_ext):
    """Compiles the files of one extension on every core; setuptools would use one."""

    def build_extensions(self) -> None:
        compile_files = self.compiler.compile

        def compile_in_parallel(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda one: compile_files([one], **options)[0], sources))

        self.compiler.compile = compile_in_parallel
        super().build_extensions()


setup(ext_modules=extensions(), cmdclass={"build_ext": ParallelBuild})
