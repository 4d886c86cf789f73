"""Says where a process spends its CPU, from the samples of Linux's `perf`."""

import re
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack

from bench.contestants import scratch

SAMPLES_A_SECOND = 1999
LEAST_SECONDS = 2
LEAST_SHARE = 0.04  # of a part that is named
# Some calls jump from their entry to a function that takes its place on the stack.
SYSTEM_CALL = re.compile(r"(?:__\w+_sys|ksys|do(?=_(?:writev|epoll_wait)))_(\w+)")
KERNEL = "([kernel.kallsyms])"
# By a piece of the name of the code's file, or of its folder. The first that matches counts.
LIBRARIES = {
    "triwire__mypyc": "Triwire's compiled code",
    "uvloop": "uvloop",
    "cramjam": "decompressing",
    "fastcrc": "checksums",
    "obstore": "obstore",
    "msgspec": "msgspec",
    "sqlite": "SQLite",
    "ssl": "OpenSSL",
    "libcrypto": "OpenSSL",
    "libc.so": "copying and allocating",
    "python": "Python's runtime",
}


def profile(pid: int, work: Callable[[], object]) -> str:
    """The largest parts of a process's CPU while `work` is repeated, each with its share."""
    try:
        samples = stacks(pid, work)
    except (FileNotFoundError, subprocess.CalledProcessError):
        samples = []
    if not any(frames[0][-1] == KERNEL for frames in samples):
        return "Not profiled: `perf` is missing, or may not watch the kernel"
    parts = Counter(map(part_of, samples))
    shares = ((name, count / parts.total()) for name, count in parts.most_common())
    return ", ".join(f"{name} {share:.0%}" for name, share in shares if share >= LEAST_SHARE)


def stacks(pid: int, work: Callable[[], object]) -> list[list[list[str]]]:
    """Each sample's frames, the innermost first. A frame is an address, a function and a file."""
    with ExitStack() as stack:
        file = scratch(stack) / "perf.data"
        record = ["perf", "record", "--quiet", "-g", f"--freq={SAMPLES_A_SECOND}", f"--pid={pid}"]
        with subprocess.Popen([*record, "--no-buildid", f"--output={file}"]) as perf:
            try:
                until = time.monotonic() + LEAST_SECONDS
                while time.monotonic() < until:
                    work()
            finally:
                perf.send_signal(signal.SIGINT)
        script = ["perf", "script", f"--input={file}", "--fields=ip,sym,dso", "--no-inline"]
        text = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    samples = (sample.strip().splitlines() for sample in text.split("\n\n"))
    return [[frame.split() for frame in sample] for sample in samples if sample]


def part_of(frames: list[list[str]]) -> str:
    """The kernel's time goes to the system call that asked for it, and the rest to its library."""
    file = frames[0][-1]
    if file != KERNEL:
        tail = "/".join(file.split("/")[-2:])
        return next((name for piece, name in LIBRARIES.items() if piece in tail), "other code")
    for _, function, *_ in reversed(frames):
        if call := SYSTEM_CALL.fullmatch(function):
            return f"`{call[1]}`"
        if "page_fault" in function:
            return "page faults"
    return "the rest of the kernel"
