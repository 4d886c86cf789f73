"""Fuzzes the parsers with atheris, which is guided by coverage: `python -m tests.fuzz`."""

import argparse
import logging
import multiprocessing
import sys

import atheris

from compat.toolchains import CACHE

with atheris.instrument_imports(include=["broker", "protocols", "triwire"]):
    from tests.fuzz.targets import TARGETS

    # Made here, since some of what they need is imported on first use.
    SEEDS = {name: target.seeds() for name, target in TARGETS.items()}

HOME = CACHE / "fuzz"
LONGEST_INPUT = 2048
HANG_SECONDS = 20


def search(name: str, seconds: int) -> None:
    """Ends the process. An input that fails is left in HOME, and the corpus kept for next time."""
    corpus = HOME / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = {
        "max_total_time": seconds,
        "max_len": LONGEST_INPUT,
        "timeout": HANG_SECONDS,
        "artifact_prefix": f"{HOME / name}-",
    }

    def check(data: bytes) -> None:
        try:
            TARGETS[name].check(data)
        except Exception:
            (HOME / f"{name}-failed").write_bytes(data)
            raise

    arguments = [f"-{flag}={value}" for flag, value in flags.items()]
    atheris.Setup([sys.argv[0], *arguments, str(corpus)], check)
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser("tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seconds", type=int, default=30, help="for each target (30)")
    parser.add_argument("--replay", type=argparse.FileType("rb"), help="run just this input")
    options = parser.parse_args()
    if not set(options.targets) <= TARGETS.keys() or options.seconds < 1:
        parser.error(f"the targets are {', '.join(TARGETS)}, and --seconds is at least 1")
    if options.replay:
        if len(options.targets) != 1:
            parser.error("--replay needs one target")
        TARGETS[options.targets[0]].check(options.replay.read())
        return 0
    logging.getLogger("triwire").addHandler(logging.NullHandler())
    failed = []
    for name in options.targets or TARGETS:
        print(f"Fuzzing {name}", file=sys.stderr)
        child = multiprocessing.get_context("fork").Process(
            target=search, args=(name, options.seconds)
        )
        child.start()
        child.join()
        if child.exitcode:
            failed.append(name)
    print(f"Failed: {', '.join(failed)}" if failed else "Nothing was found.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
