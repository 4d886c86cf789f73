"""`triwire quota`."""

from typing import Any, Final

import click

from protocols.http.client_quotas import ClientQuotaFields
from triwire.commands.display import Display
from triwire.commands.field_options import body_from, options_of
from triwire.commands.remote import Remote, listing_options, over_rest

DEFAULT: Final = "'' is the default for those with no quota of their own."


@click.group()
def quota() -> None:
    """Manage the quotas of users, Kafka's client ids and addresses."""


@quota.command("list")
@over_rest
@listing_options
def list_quotas(remote: Remote, display: Display, **query: str | None) -> None:
    """List those who have a quota on a rate."""
    columns = " ".join(ClientQuotaFields.__struct_fields__)
    entries = remote.listing(["quotas"], **query)
    display.listing([_shown(display, each) for each in entries], columns, "no quotas")


@quota.command("set")
@over_rest
@click.option("--for-user", metavar="NAME", help=DEFAULT)
@click.option("--client-id", metavar="ID", help=DEFAULT)
@click.option("--ip", metavar="ADDRESS", help=DEFAULT)
@options_of(ClientQuotaFields, "user", "client_id", "ip")
def set_quota(remote: Remote, display: Display, for_user: str | None, **options: Any) -> None:
    """Change the quotas given, for a user, a client id, both of those, or an address."""
    body = body_from(options | {"user": for_user})
    display.record(_shown(display, remote.call("PUT", ["quotas"], body)))


def _shown(display: Display, entry: dict[str, Any]) -> dict[str, Any]:
    return (
        entry if display.as_json else {k: "<default>" if v == "" else v for k, v in entry.items()}
    )
