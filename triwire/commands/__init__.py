"""The subcommands of `triwire`. Private as Python: only the command line is public."""

from typing import Final

# The command's name, then the module in this package and the click command in it.
COMMANDS: Final[dict[str, str]] = {
    # The server
    "serve": "serve:serve",
    "health": "health:health",
    # A data directory
    "check": "storage:check",
    "repair": "storage:repair",
    "backup": "storage:backup",
    "migrate": "migrate:migrate",
    # A running broker, over REST
    "status": "status:status",
    "publish": "mesh:publish",
    "tail": "mesh:tail",
    "trace": "trace:trace",
    "route": "mesh:route",
    "queue": "queues:queue",
    "redrive": "queues:redrive",
    "topic": "topics:topic",
    "group": "topics:group",
    "policy": "policies:policy",
    "exchange": "exchanges:exchange",
    "connection": "connections:connection",
    "export": "definitions:export",
    "import": "definitions:import_",
    "user": "access:user",
    "role": "rules:role",
    "acl": "rules:acl",
    "quota": "quotas:quota",
    "namespace": "access:namespace",
}
