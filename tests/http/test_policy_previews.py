"""What a change to policies would drop, asked before it is made."""

import pytest

DROPS = {"overflow": "drop-head"}  # a queue made over REST would refuse publishers instead


def dropped(rest, path, **body):
    return rest.post(f"{path}/preview", **body)["dropped"]


@pytest.fixture
def filled(alone):
    for name, count in ("orders.a", 5), ("orders.b", 7), ("other", 9):
        alone.send(alone.put(f"/v1/queues/{name}"), *["x"] * count)
    return alone


@pytest.mark.parametrize("path", ["/v1/policies/short", "/v1/operator-policies/short"])
def test_a_preview_counts_what_the_policy_then_drops(filled, path):
    policy = {"pattern": "^orders", "apply_to": "queues", "definition": {"max-length": 2, **DROPS}}
    assert dropped(filled, path, **policy) == 8
    assert sum(each["ready"] for each in filled.get("/v1/queues")["items"]) == 21
    filled.put(path, **policy)
    assert sum(each["ready"] for each in filled.get("/v1/queues")["items"]) == 21 - 8
    assert dropped(filled, path, pattern=".") == 7


def test_deleting_a_policy_drops_what_the_next_one_would(filled):
    filled.put("/v1/policies/roomy", pattern="other", priority=1, definition={"max-length": 50})
    tight = {"pattern": "other", "definition": {"max-length": 1, **DROPS}}
    assert dropped(filled, "/v1/policies/tight", **tight) == 0
    filled.put("/v1/policies/tight", **tight)
    assert dropped(filled, "/v1/policies/roomy", delete=True) == 8
    filled.refused(404, "POST", "/v1/policies/missing/preview", {"delete": True})
