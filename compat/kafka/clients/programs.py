"""The rounds for clients that run as programs: Java, franz-go, Sarama, kafkajs and kcat."""

import subprocess
from pathlib import Path

from compat import toolchains
from compat.kafka.clients import PADDING
from compat.peers.kafka import QUICK_JVM, QUIET

HERE = Path(__file__).parent
SECONDS = 120


def run(*command, stdin=""):
    ended = subprocess.run(
        [str(word) for word in command],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=SECONDS,
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout.splitlines()


class Program:
    """A program that takes a round and its arguments on its command line."""

    def __init__(self, *command):
        self._command = command

    def run(self, *arguments):
        return run(*self._command, *arguments)

    def produce(self, *arguments):
        self.run("produce", *arguments)

    def consume(self, *arguments):
        return self.run("consume", *arguments)

    def relay(self, *arguments):
        self.run("relay", *arguments)


def java(group_protocol):
    options = [*QUICK_JVM, QUIET, f"-Dgroup.protocol={group_protocol}"]
    return Program("java", *options, "-cp", toolchains.maven(HERE / "java"), "Rounds")


def go(client):
    return Program(toolchains.go(HERE / "go"), client)


def kafkajs():
    return Program("node", toolchains.npm(HERE / "kafkajs") / "rounds.js")


class Kcat:
    """kcat gives every record of a run the same headers, so N is read back from the key."""

    def produce(self, address, topic, codec, first, count, *options):
        lines = "".join(f"k{n}:v{n}{PADDING}\n" for n in range(first, first + count))
        run("kcat", "-P", "-b", address, "-t", topic, "-z", codec, "-K:", *options, stdin=lines)

    def consume(self, address, topic, group, count):
        options = ["-X", "auto.offset.reset=earliest", "-c", count, "-f", r"%k %s\n"]
        lines = run("kcat", "-b", address, *options, "-G", group, topic)
        return [f"{line} {line.split()[0][1:]}" for line in lines]
