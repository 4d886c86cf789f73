"""Authentication and authorization: users, logins and permission checks."""

from broker.access.attempts import Answer, Attempt, Identity, LoginOrigin
from broker.access.audit_log import audit
from broker.access.caller import Caller
from broker.access.expressions import Expression
from broker.access.imported_hashes import ImportedHash, mosquitto_hash, rabbitmq_hash
from broker.access.logins import GUEST, Logins
from broker.access.passwords import NO_PASSWORD, ImportedPassword, Password
from broker.access.permissions import Right, User
from broker.access.tokens import Bearer
from broker.access.users import Account, UserDefinition, Users
