"""Authentication and authorization: users, logins and permission checks."""

from broker.access.audit_log import audit
from broker.access.caller import Caller
from broker.access.hashing import Attempt, LoginOrigin
from broker.access.logins import GUEST, Logins
from broker.access.permissions import Right, User
from broker.access.users import Account, UserDefinition, Users
