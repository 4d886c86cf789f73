"""The command line against a running broker."""

import json
import socket
import subprocess
import sys
import time
from collections import defaultdict
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from tests.http.rest import PASSWORD, bodies
from triwire._cli import triwire
from triwire.commands.remote import Remote


class Shell:
    def __init__(self, **variables):
        self.env = {f"TRIWIRE_{name.upper()}": value for name, value in variables.items()}

    def run(self, line, *more, input=None):
        words = [*line.split(), *map(str, more)]
        return CliRunner().invoke(triwire, words, input, self.env, catch_exceptions=False)

    def __call__(self, line, *more, input=None):
        result = self.run(line, *more, input=input)
        assert result.exit_code == 0, result.output
        return result.stdout

    def json(self, line, *more, input=None):
        return json.loads(self(line, *more, "--json", input=input))

    def rows(self, line):
        return [row.split() for row in self(line).splitlines()]

    def fails(self, line, *more, input=None):
        result = self.run(line, *more, input=input)
        assert result.exit_code != 0
        return result.stderr


@pytest.fixture
def shell(alone, name):
    return Shell(url=alone.url, namespace=name)


def kill_all(rest, queue):
    rest.ack(queue, rest.receive(queue, max=10_000), outcome="reject")


def test_status_has_a_table_for_people_and_json_for_scripts(shell):
    assert "1 matched no destination" in shell("publish a hello")
    assert ["http", "0", "1", "0", "0"] in shell.rows("status")
    assert shell.json("status")["protocols"]["http"]["published"] == 1


def test_status_gives_the_rates_of_the_second_that_it_watches(shell, alone, monkeypatch):
    def publish_meanwhile(seconds):
        alone.publish("a", "hello")
        time.sleep(seconds)

    monkeypatch.setattr("triwire.commands.status.time", SimpleNamespace(sleep=publish_meanwhile))
    (row,) = [row for row in shell.rows("status --rates") if row[:1] == ["http"]]
    assert (row[2], float(row[3]) > 0, row[4:6]) == ("1", True, ["0", "0"])


def test_options_take_units_and_none(shell):
    shell("queue set q --max-bytes 2KB --ttl-ms 1m --subscriptions a/> --subscriptions b")
    view = shell.json("queue set q --ttl-ms none --respect-dmq-eligible off")
    assert (view["max_bytes"], view["ttl_ms"], view["respect_dmq_eligible"]) == (2048, None, False)
    assert view["subscriptions"] == ["a/>", "b"]
    assert shell.json("queue set q --subscriptions none")["subscriptions"] == []
    assert "a duration" in shell.fails("queue set q --ttl-ms soon")
    assert "access" in shell.fails("queue set q --access shared")


def test_a_queue_is_filled_listed_read_purged_and_deleted(shell):
    shell("queue set q")
    shell("publish q --queue --lines -H colour=red", input="a\r\nb\nc\n")
    assert shell.rows("queue list")[1][:2] == ["q", "3"]
    assert bodies(shell.json("queue peek q -n 2")) == ["a", "b"]
    (taken,) = shell.json("queue receive q --wait 5s")
    assert (taken["body"], taken["headers"]) == ("a", {"colour": "red"})
    assert ["command", "line", "http", "yes", "1", "0"] in shell.rows("queue show q")
    assert shell("queue purge q") == "purged 2\n"
    shell("queue delete q")
    assert shell("queue list") == "no queues\n"


def test_a_message_cannot_steer_the_terminal(shell):
    shell("queue set q")
    shell("publish q --queue", input="\x1b[2J\n")
    assert shell.rows("queue peek q")[1][-1] == r"\x1b[2J\n"


def test_route_names_the_pattern(shell):
    shell("queue set q --subscriptions sales/*")
    assert shell.rows("route sales/eu")[1] == ["queue", "q", "http", "amq.mesh", "sales/*"]
    assert shell("route other") == "it would reach nothing\n"


def test_a_groups_lag_is_shown_and_reset(shell):
    shell("topic set t --partitions 1 --retention-hours 1.5 --config mesh.subject=none")
    shell("group set t g --start latest")
    shell("publish t --topic --lines", input="a\nb\nc\n")
    assert shell.rows("topic list")[1][:3] == ["t", "1", "3"]
    assert ["retention_hours", "1.5"] in shell.rows("topic show t")
    assert bodies(shell.json("topic peek t -n 2")) == ["b", "c"]
    assert shell.rows("group lag t g")[-1] == ["0", "0", "3", "3"]
    assert shell.json("group reset t g --to 0=2")["backlog"] == 1
    assert shell.rows("group list")[1] == ["g", "t", "shared", "-", "0", "1"]
    shell("group delete t g")
    shell("topic delete t")
    assert shell.json("topic list") == []


def test_a_long_redrive_shows_progress(shell, alone):
    queue = alone.put("/v1/queues/q", dead_message_queue="dead", respect_dmq_eligible=False)
    alone.send(queue, *["x"] * 2500)
    while alone.get(queue)["ready"]:
        kill_all(alone, queue)
    result = shell.run("redrive dead")
    assert (result.stderr, result.stdout) == ("moved: 2,000 of 2,500\n", "moved 2,500; 0 remain\n")
    assert alone.get(queue)["ready"] == 2500


def test_a_redrive_that_leaves_messages_fails_and_says_what_to_do(shell, alone):
    gone = alone.put("/v1/queues/gone", dead_message_queue="dead", respect_dmq_eligible=False)
    alone.send(gone, "orphan")
    kill_all(alone, gone)
    alone.delete(gone)
    assert "--to" in shell.fails("redrive dead")
    alone.put("/v1/queues/q")
    assert shell.json("redrive dead --to q") == {"moved": 1, "skipped": 0, "remaining": 0}
    alone.send("/v1/queues/dead", "never died")
    assert "1 not dead" in shell.fails("redrive dead --to q")


def test_a_large_import_shows_progress_and_is_exported_again(shell, name, tmp_path):
    queues = [{"name": f"q{n}", "vhost": name} for n in range(1100)]
    file = tmp_path / "definitions.json"
    document = {"queues": queues, "exchanges": [{"name": "x", "type": "x-random"}]}
    file.write_text(json.dumps(document), "utf-8-sig")
    result = shell.run("import", file)
    assert "records: 501 of 1,101" in result.stderr
    assert "imported queues=1,100" in result.stdout
    assert "unknown exchange type" in result.stdout
    assert len(shell.json("queue list")) == 1100
    shell("export", file)
    assert len(json.loads(file.read_text())["queues"]) == 1100


@pytest.mark.parametrize("text", ["{", "{}", '{"queues": [{"durable": true}]}'])
def test_a_faulty_file_is_refused_whole(shell, text):
    assert "definitions file" in shell.fails("import -", input=text)


def test_the_records_in_a_field_are_told_apart(shell, name):
    shown = shell(f"namespace set {name} --partition-shards 2")
    shell(f"namespace delete {name}")

    assert "shard=0, node=-, epoch=0; shard=1, node=-, epoch=0" in shown


def test_users_namespaces_and_tokens_are_managed(guarded, name):
    admin = Shell(url=guarded.http_url, user="admin", password=PASSWORD)
    admin(f"namespace set {name} --max-storage-bytes 1MB")
    assert admin.json(f"namespace show {name}")["max_storage_bytes"] == 2**20
    admin(f"user set {name} --home {name} --read a/> --new-password", input=f"{PASSWORD}\n")
    token = Shell(url=guarded.http_url, user=name, password=PASSWORD)("user token --lifetime 10m")
    with_token = Shell(url=guarded.http_url, token=token)
    key = admin.json(f"user add-key {name}")["access_key"]
    assert with_token.rows("user list")[1] == [name, "no", name, "a/>", *"--", key, *"--"]
    assert with_token.rows("namespace list")[1][0] == name
    with_token(f"user delete-key {name} {key}")
    admin(f"user delete {name}")
    admin(f"namespace delete {name}")
    assert "--user or --token" in with_token.fails("status")


def test_the_first_user_must_be_an_admin_who_can_log_in(shell):
    assert "ends open access" in shell.fails("user set alice")


def test_tail_prints_messages_as_they_pass(rest, name):
    command = [sys.executable, "-m", "triwire", "tail", f"{name}/>", "-n1", "--url", rest.url]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as tail:
        try:
            assert tail.stderr.readline() == f"watching {name}/>\n"
            rest.publish(f"{name}/a", "hello")
            assert (tail.communicate(timeout=30)[0], tail.returncode) == (f"{name}/a  hello\n", 0)
        finally:
            tail.kill()


def test_lines_from_a_pipe_are_published_as_they_come(rest, name):
    queue = rest.put(f"/v1/queues/{name}", subscriptions=[name])
    command = [sys.executable, "-m", "triwire", "publish", name, "--lines", "--url", rest.url]
    with subprocess.Popen(command, stdin=-1, stdout=-1, bufsize=0) as publish:
        try:
            publish.stdin.write(b"first\nsec")
            assert bodies(rest.wait(queue)) == ["first"]
            assert publish.communicate(b"ond\r\n\nlast", timeout=30)[0] == b"published 4\n"
        finally:
            publish.kill()
    assert rest.drain(queue) == ["second", "", "last"]


def test_an_idle_connection_is_not_trusted(rest, monkeypatch):
    remote = Remote(defaultdict(lambda: None, url=rest.url))
    remote.call("GET", ["whoami"])
    remote._connection.sock.shutdown(socket.SHUT_RDWR)
    monkeypatch.setattr("triwire.commands.remote.IDLE_SECONDS", -1)
    assert remote.call("GET", ["whoami"])["open"]
    remote._connection.close()


def test_a_broker_that_is_not_there_gets_one_line():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = "http://{}:{}".format(*silent.getsockname())
        assert Shell(url=url).fails("status").splitlines() == [
            f"Error: cannot reach {url}: Connection refused; is --url right?"
        ]
    assert "http://HOST:PORT" in Shell(url="nonsense").fails("status")
