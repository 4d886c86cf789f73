"""Which users' credentials and quotas are in the hands of someone with an ACL on the cluster.

Such an ACL belongs to one namespace, while users belong to the broker. So it does not reach
admins, nor users of other namespaces. Only the default namespace's reaches the names that are not
stored: one may belong to the bearer of a token, who would take on whatever was stored under it.
"""

from broker.access.caller import Caller
from broker.access.definitions import HOME
from broker.access.users import KIND, Users


def may_see_user(by: Caller, users: Users, name: str | None) -> bool:
    """A name that is no stored user's could be anyone's, in any namespace."""
    return by.user.admin or by.shard.name == HOME or _lives_here(by, users, name)


def require_user(by: Caller, users: Users, name: str | None) -> None:
    unstored = name not in users.by_name and by.shard.name == HOME
    if not (by.user.admin or unstored or _lives_here(by, users, name)):
        whom = f"user {name!r}" if name else "every user"
        text = f"only an admin may change {whom}: an ACL reaches the users of its namespace alone"
        raise by.denied(text, KIND, name or "")


def _lives_here(by: Caller, users: Users, name: str | None) -> bool:
    user = users.by_name.get(name or "")
    return user is not None and not user.admin and set(user.entered) <= {by.shard.name}
