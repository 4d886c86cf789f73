"""RabbitMQ's regular expressions match what a backtracking matcher does, in bounded time."""

import random
import re

import pytest

from broker.access import Expression
from broker.errors import Invalid

ATOMS = ["a", "b", "B", r"\.", ".", "[ab]", "[^a]", r"\w", r"\D", "[A-C.]"]
ANCHORS = ["^", "$", r"\b", r"\A", "(?<=a)", "(?<!b)"]
COUNTS = ["", "", "", "*", "+", "?", "{2}", "{1,3}", "*?"]


def random_expression(chance, depth=0):
    parts = []
    for _ in range(chance.randint(1, 4)):
        roll = chance.random()
        if roll < 0.15:
            parts.append(chance.choice(ANCHORS))
        elif roll < 0.75 or depth == 2:
            parts.append(chance.choice(ATOMS) + chance.choice(COUNTS))
        else:
            options = "|".join(random_expression(chance, depth + 1) for _ in range(2))
            opening = chance.choice(["(", "(?i:", "(?=", "(?!"])
            parts.append(f"{opening}{options})" + chance.choice(COUNTS) * (opening == "("))
    return "".join(parts)


def test_random_expressions_match_what_pythons_own_matcher_does():
    chance = random.Random(17)
    for _ in range(600):
        text = random_expression(chance)
        ours, theirs = Expression(text), re.compile(text, re.ASCII)
        for _ in range(8):
            name = "".join(chance.choices("aabB.1\n", k=chance.randint(0, 6)))
            assert ours.search(name) == bool(theirs.search(name)), (text, name)


@pytest.mark.parametrize(
    ("text", "matched", "unmatched"),
    [
        (r"^(?!amq\.).*", "orders", "amq.topic"),
        (r"^[[:alpha:]]+\z", "abc", "abc1"),
        (r"^\Qa.b\E$", "a.b", "axb"),
        (r"^(?<team>red|blue)-", "red-1", "green-1"),
        (r"(?i)^orders$", "ORDERS", "order"),
        (r"^(?i)orders$", "ORDERS", "my orders"),
        (r"^[\w-.]+\d-$", "a-b.1-", "a/b.1-"),
        (r"^zamówienia\.", "zamówienia.1", "zamowienia.1"),
    ],
)
def test_pcres_own_spellings_are_understood(text, matched, unmatched):
    assert [Expression(text).search(name) for name in (matched, unmatched)] == [True, False]


@pytest.mark.parametrize("text", ["(a*)*b", "(a|aa)+$", "^(.*){20}b", "((?=(a+)+b)a)*c"])
def test_an_expression_that_would_backtrack_for_years_is_answered(text):
    assert not Expression(text).search("a" * 254 + "!")


@pytest.mark.parametrize(
    "text", ["(", "*", r"(a)\1", "(a{999}){999}", "(){99999999}", "(" * 900 + ")" * 900, "[[:x:]]"]
)
def test_what_cannot_be_matched_safely_is_refused(text):
    with pytest.raises(Invalid, match="is not a valid regular expression"):
        Expression(text)
