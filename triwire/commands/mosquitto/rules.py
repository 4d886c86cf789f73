"""Turns one user's ACL rules into patterns that never allow more than Mosquitto does."""

from typing import Final, NamedTuple

from broker.messages import mqtt_filter
from triwire.commands.mosquitto.files import Rule

USER_NAME: Final = "%u"
CLIENT_ID: Final = "%c"
_ACCESSES: Final = {"read": ("read", "readwrite"), "write": ("write", "readwrite")}


class Patterns(NamedTuple):
    read: list[str]
    write: list[str]
    omissions: list[str]


def patterns_for(
    user: str | None, own: list[Rule], shared: list[Rule], id_is_name: bool
) -> Patterns:
    """`user` is None for anonymous clients, and `%u` for a role that any user may hold."""
    found = Patterns([], [], [])
    if user and ("+" in user or "#" in user):  # Mosquitto applies no pattern to such a name
        shared = []
    rules = own + [each for rule in shared if (each := _filled(rule, user, id_is_name))]
    for rule in rules:
        texts, exact = _spelled(rule)
        if not exact:
            effect = "denies more here" if rule.access == "deny" else "cannot be said as a pattern"
            found.omissions.append(f"the rule '{rule}' {effect}")
        for right, accesses in _ACCESSES.items():
            patterns: list[str] = getattr(found, right)
            if rule.access in accesses and exact:
                patterns += texts
            elif rule.access == "deny":
                allowing = [each for each in own if each.access in accesses]
                if not _overruled(rule, allowing, user, found.omissions):
                    patterns += ["!" + text for text in texts]
    return Patterns(*(list(dict.fromkeys(each)) for each in found))


def _filled(rule: Rule, user: str | None, id_is_name: bool) -> Rule | None:
    """Put in the user's name wherever Triwire's `%u`, which is one plain level, cannot serve."""
    topic = rule.topic.replace(CLIENT_ID, USER_NAME) if id_is_name else rule.topic
    if USER_NAME not in topic:
        return rule
    if user is None:
        return None
    if "%" in user and user != USER_NAME:  # it would be taken for a variable
        return Rule(rule.access, topic.replace(USER_NAME, user), False)
    plain = "/" not in user and not user.startswith("$")
    levels = [
        level if level == USER_NAME and plain else level.replace(USER_NAME, user)
        for level in topic.split("/")
    ]
    return rule._replace(topic="/".join(levels))


def _spelled(rule: Rule) -> tuple[list[str], bool]:
    """Patterns that cover the rule's topic filter, and whether they cover nothing else."""
    levels = rule.topic.split("/")
    # A pattern would take these characters for its own, and it has no way to quote them.
    exact = levels[-1] != ">" and (rule.access == "deny" or not rule.topic.startswith("!"))
    for index, level in enumerate(levels):
        variable = min((level.find(v) for v in (USER_NAME, CLIENT_ID) if v in level), default=-1)
        whole = level in (USER_NAME, CLIENT_ID)
        if level == "+":
            levels[index] = "*"
        elif whole != rule.is_pattern and (whole or variable >= 0):
            levels[index], exact = level[:variable] + "*", False
        elif level.endswith("*"):
            exact = False
    if levels[-1] != "#":
        return ["/".join(levels)], exact
    parent = "/".join(levels[:-1])  # which `#` matches too
    return [*filter(None, [parent]), "/".join([*levels[:-1], ">"])], exact


def _overruled(denial: Rule, allowing: list[Rule], user: str | None, omissions: list[str]) -> bool:
    """Whether a user's own rule allows all that a `pattern deny` covers, and so wins over it."""
    if not denial.is_pattern:
        return False
    levels = denial.topic.replace(USER_NAME, user or "").split("/")
    denied = "/".join("+" if CLIENT_ID in level else level for level in levels)
    if any(_covers(each.topic, denied) for each in allowing):
        return True
    for each in allowing:
        reaches = each.topic.startswith("$") == denied.startswith("$")
        if reaches and mqtt_filter(each.topic).overlaps(mqtt_filter(denied)):
            omissions.append(f"the rule '{denial}' wins over '{each}' here")
    return False


def _covers(wide: str, narrow: str) -> bool:
    """Whether one topic filter matches every topic that another does."""
    if narrow.startswith("$") != wide.startswith("$"):
        return False
    outer, inner = wide.split("/"), narrow.split("/")
    for index, level in enumerate(outer):
        if level == "#":
            return True
        if index == len(inner) or inner[index] == "#" or level not in ("+", inner[index]):
            return False
    return len(outer) == len(inner)
