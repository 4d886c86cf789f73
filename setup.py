"""Builds a wheel that installs only `triwire`, with the hot modules compiled by mypyc if possible.

TRIWIRE_COMPILE=off skips compiling, and TRIWIRE_COMPILE=on makes any failure to compile an error.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import find_namespace_packages, setup
from setuptools.command.build import build
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

COMPILE = os.environ.get("TRIWIRE_COMPILE")
# Users have packages with these names too, so ours are installed in a folder inside `triwire`.
# Only the `triwire` command puts that folder on its path (triwire/_cli.py).
PRIVATE_PACKAGES = ("broker", "protocols")
PRIVATE_FOLDER = "triwire._private"
# The modules that every message passes through, by package. None may declare a msgspec Struct:
# mypyc drops a class's keywords, such as `array_like`, and so would change what is stored.
HOT = {
    "broker/access": "caller pattern_rules permissions",
    "broker/delivery": "ack_state consumer cursor deadlines delivery dispatcher prefetch "
    "settlement sticky_redelivery",
    "broker/feed": "fan_out feed",
    "broker/memory": "budget tally",
    "broker/messages": "codecs envelope patterns",
    "broker/node": "client",
    "broker/publishing": "ingress",
    "broker/queues": "backlog queue",
    "broker/routing": "binding destination exchange mesh router search trie",
    "broker/sessions": "inflight registry session transport",
    "broker/shard": "delays journal keys log packing pager shard throttle",
    "broker/shared_groups": "reader",
    "broker/store": "changes checksums",
    "broker/store/local": "buffer_pool commit_log direct encoding index key_index log_index "
    "reader sectors segment_reader shard",
    "broker/store/objects": "cache ledger mover pacing reader shard",
    "broker/time": "timer turn",
    "broker/topics": "log_cleaner murmur partition topic",
    "protocols/amqp": "channel confirms content deliveries handler publishing subscription",
    "protocols/amqp/codec": "frames properties reader tables",
    "protocols": "coalescing connection input output pacing replies",
    "protocols/kafka": "addressing fetch_session frames handler",
    "protocols/kafka/apis": "fetch produce",
    "protocols/kafka/codec": "primitives",
    "protocols/kafka/records": "batch builder entries intake walk",
    "protocols/mqtt/codec": "fields kinds properties reasons replies",
    "protocols/mqtt": "handler inbound meter outbound packet_handler translation",
    "triwire/_server": "clock",
}


def installed_name(module: str) -> str:
    """The name that decides where a module's file is installed. It is imported by its own."""
    return module if module.partition(".")[0] == "triwire" else f"{PRIVATE_FOLDER}.{module}"


def packages() -> list[str]:
    patterns = [name + below for name in ("triwire", *PRIVATE_PACKAGES) for below in ("", ".*")]
    return [installed_name(package) for package in find_namespace_packages(include=patterns)]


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


def give_up(why: str) -> None:
    if COMPILE == "on":
        sys.exit(f"{why}, and TRIWIRE_COMPILE=on rules out an interpreted Triwire.")
    print(f"{why}: Triwire will be interpreted.", file=sys.stderr)


def extensions() -> list:
    # An editable install is never compiled: its extensions would hide edits to the source.
    if "bdist_wheel" not in sys.argv or COMPILE == "off":
        return []
    if not can_compile():
        give_up("No C compiler with Python's headers")
        return []
    try:
        return translated()
    except (Exception, SystemExit) as error:  # mypyc prints what it refuses, and exits
        give_up(f"mypyc failed ({error!r})")
        return []


def translated() -> list:
    from mypyc.build import mypycify

    files = [f"{package}/{name}.py" for package, names in HOT.items() for name in names.split()]
    # Libraries that only the other modules use are missing from the build's environment.
    checks = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    modules = mypycify(
        [*checks, *files], opt_level="2", debug_level="0", multi_file=True, group_name="triwire"
    )
    for module in modules:  # one of them is the library that the others share, triwire__mypyc
        module.name = installed_name(module.name)
    return modules


class CleanBuild(build):
    """Starts from an empty folder, since what an earlier build left there would be installed."""

    def run(self) -> None:
        shutil.rmtree(self.build_lib, ignore_errors=True)
        super().run()


class ParallelBuild(build_ext):
    """Compiles the files of one extension on every core; setuptools would use one."""

    def build_extensions(self) -> None:
        compile_files = self.compiler.compile

        def compile_in_parallel(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return list(pool.map(lambda one: compile_files([one], **options)[0], sources))

        self.compiler.compile = compile_in_parallel
        try:
            super().build_extensions()
        except CCompilerError as error:
            give_up(f"The C compiler failed ({error})")
            # The compiled modules call each other directly, so it is all of them or none.
            for extension in self.extensions:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)


setup(
    packages=packages(),
    package_dir={installed_name(package): package for package in PRIVATE_PACKAGES},
    ext_modules=extensions(),
    cmdclass={"build": CleanBuild, "build_ext": ParallelBuild},
)
