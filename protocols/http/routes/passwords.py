"""Users' changes of their own passwords."""

from functools import partial

from broker.access import LoginOrigin
from broker.errors import LoginFailed
from broker.messages import HTTP
from protocols.http.authentication import logged_in
from protocols.http.call import Call
from protocols.http.declarations import Fields
from protocols.http.operation import Routes
from protocols.http.problems import invalid

route = Routes("Users")


class PasswordChange(Fields):
    current_password: str
    password: str


@route("POST /v1/users/{user}/password")
async def change_password(call: Call, user: str, body: PasswordChange) -> None:
    """Change one's own password. It takes the current one, so a stolen token is not enough."""
    node, current = call.node, body.current_password.encode()
    if user != call.user.name:
        text = "only your own password is changed here; an admin sets others' with PUT"
        raise call.denied(text, "change the password of", "user", user)
    node.users.find(user)
    wrong = invalid("current_password", "that is not the current password")
    if node.logins.is_token(current):
        raise wrong
    origin = LoginOrigin(HTTP, call.host)
    try:
        proof = await logged_in(partial(node.logins.password, origin, user, current))
    except LoginFailed:
        raise wrong from None
    await call.succeed(lambda done: node.users.change_password(proof.user, body.password, done))
