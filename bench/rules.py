"""Config files under which every client is a user who is no admin, so each request is checked."""

import json

from triwire._process import PROTOCOLS

NEEDED = ["load*", "load*/>"]
LISTENERS = "".join(f'[listeners.{protocol}]\nanonymous_user = "load"\n' for protocol in PROTOCOLS)
USER = '[users.load]\npassword = "Bench-mark-1"\n'


def _lists(**patterns: list[str]) -> str:
    return "".join(f"{right} = {json.dumps(each)}\n" for right, each in patterns.items())


def _patterns(count: int) -> list[str]:
    """The patterns that the load needs come last, after those that it must get past."""
    shapes = ("team{}/>", "!load{}-private/>", "dev{}/%u/%c/*", "shop{}*/orders")
    return [shapes[n % len(shapes)].format(n) for n in range(count - len(NEEDED))] + NEEDED


def _acl(number: int) -> str:
    fields = {
        "principal": ("User:load", "User:*", "Role:bulk")[number % 3],
        "resource_type": ("topic", "topic", "topic", "group", "transactional_id")[number % 5],
        "name": f"load{number}-private",
        "pattern_type": ("literal", "prefixed")[number % 2],
        "operation": ("read", "write", "describe", "all")[number % 4],
        "permission": "deny" if number % 7 == 0 else "allow",
        "host": "127.0.0.1" if number % 11 == 0 else "*",
    }
    return "[[acls]]\n" + "".join(f'{name} = "{value}"\n' for name, value in fields.items())


def _topic_permission(number: int) -> str:
    exchange = f"events{number}" if number else "amq.topic"
    fields = f'exchange = "{exchange}"\nwrite = "^load"\nread = "^load"\n'
    return f"[[roles.bulk.topic_permissions]]\n{fields}"


FEW_RULES = USER + _lists(read=NEEDED, write=NEEDED, manage=NEEDED) + LISTENERS
# 450 patterns, 3 expressions, 47 topic permissions and 500 ACLs, all of them this user's.
THOUSAND_RULES = "".join(
    [
        USER + 'roles = ["bulk"]\n[roles.bulk]\n',
        _lists(read=_patterns(150), write=_patterns(150), manage=_patterns(150)),
        'permissions = { configure = "^mail", write = "^mail", read = "^(?!load).*mail$" }\n',
        *map(_topic_permission, range(47)),
        *map(_acl, range(500)),
        LISTENERS,
    ]
)
