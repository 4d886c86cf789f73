"""Making and removing exchanges and bindings, by REST, the command line and the file."""

import pytest

from tests.http.rest import Rest, names
from tests.http.test_commands import Shell

E = "/v1/exchanges/e"


def test_a_binding_routes_until_it_is_removed(alone):
    queue = alone.put("/v1/queues/q")
    alone.put(E, type="headers")
    alone.post("/v1/exchanges/amq.mesh/bindings", name="e", kind="exchange", pattern="a/>")
    binding = {"name": "q", "arguments": {"x-match": "all", "colour": "red"}}
    made = [alone.post(f"{E}/bindings", **binding) for _ in range(2)]
    for colour in ("red", "blue"):
        alone.publish("a/b", colour, headers={"colour": colour})
    assert alone.drain(queue) == ["red"]
    assert alone.get("/v1/bindings", exchange="e")["items"] == made[:1] == made[1:]

    alone.delete(f"{E}/bindings/{made[0]['id']}")

    assert alone.publish("a/b", "red", headers={"colour": "red"})["routed"] == 0
    alone.refused(404, "DELETE", f"{E}/bindings/{made[0]['id']}")
    alone.delete(E)
    assert alone.get("/v1/bindings")["total"] == 0


def test_an_exchange_keeps_its_settings(alone):
    alone.put(alone.put(E, type="topic", alternate="other"), type="topic")
    alone.refused(409, "PUT", E, {"type": "fanout"})
    alone.refused(403, "PUT", "/v1/exchanges/amq.mine", {})
    alone.refused(403, "DELETE", "/v1/exchanges/amq.topic")
    assert (alone.get(E)["type"], alone.get(E)["alternate"]) == ("topic", "other")


@pytest.mark.parametrize(
    ("kind", "binding", "field"),
    [
        ("x-consistent-hash", {"pattern": "heavy"}, "pattern"),
        ("direct", {"pattern": "é" * 200}, "pattern"),
        ("headers", {"arguments": {"x-match": "some"}}, "arguments"),
    ],
)
def test_a_wrong_binding_names_its_field(alone, kind, binding, field):
    alone.put("/v1/queues/q")
    path = f"{alone.put(E, type=kind)}/bindings"
    assert alone.refused(400, "POST", path, {"name": "q", **binding})["field"] == field


def test_a_user_binds_only_what_they_may(admin, user, name):
    theirs, mine = admin.put(f"/v1/exchanges/secret-{name}"), user.put(f"/v1/exchanges/{name}.e")
    admin.put(f"/v1/queues/secret-{name}")
    user.put(f"/v1/queues/{name}.q")
    hidden = admin.post(f"{mine}/bindings", name=f"secret-{name}")

    user.refused(403, "POST", f"{theirs}/bindings", {"name": f"{name}.q"})
    user.refused(403, "POST", f"{mine}/bindings", {"name": f"secret-{name}"})
    user.refused(404, "DELETE", f"{mine}/bindings/{hidden['id']}")
    for method in ("GET", "PUT", "DELETE"):
        user.refused(403, method, theirs)


def test_the_command_line_binds_and_unbinds(alone, name):
    shell = Shell(url=alone.url, namespace=name)
    alone.put("/v1/queues/q")
    shell("exchange set e --type topic")
    assert "did you mean 'a.#'" in shell.run("exchange bind e q a/> --argument n=7").stderr
    (binding,) = shell.json("exchange show e")["bindings"]
    assert (binding["pattern"], binding["arguments"]) == ("a/>", {"n": 7})
    assert "no such binding" in shell.fails("exchange unbind e q a/>")
    shell("exchange unbind e q a/> --argument n=7")
    assert alone.get(E)["bindings"] == 0
    shell("exchange delete e")
    assert "e" not in [each["name"] for each in shell.json("exchange list")]


def test_the_command_line_says_what_a_change_drops(alone, name):
    shell = Shell(url=alone.url, namespace=name)
    queue = alone.put("/v1/queues/q", overflow="drop-head")
    alone.send(queue, *"abcde")
    assert shell.json("queue set q --max-messages 2 --dry-run")["dropped"] == 3
    assert alone.get(queue)["ready"] == 5
    assert shell.run("queue set q --max-messages 2").stderr == "warning: this drops 3 message(s)\n"
    assert alone.drain(queue) == ["d", "e"]


def test_the_file_declares_exchanges_and_bindings_at_every_start(launch):
    config = """
        [queues.q]
        [exchanges.first]
        type = "topic"
        bindings = [{name = "second", kind = "exchange", pattern = "a.#"}]
        [exchanges.second]
        bindings = [{name = "q", pattern = "a.b"}]
    """
    broker = launch(config=config)
    broker.restart()
    assert names(Rest(broker.http_url).get("/v1/bindings")) == ["second", "q"]
