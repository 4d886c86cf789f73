"""Authentication and authorization: users, logins and permission checks."""

from broker.access.acls import Acl, declared
from broker.access.allowance import CONSUME_QUOTA, MUTATIONS, PUBLISH_QUOTA, REQUEST_TIME, Allowance
from broker.access.attempts import Answer, Attempt, Identity, LoginOrigin
from broker.access.audit_log import audit
from broker.access.caller import Caller
from broker.access.client_quotas import ClientQuotas, Entity
from broker.access.definitions import (
    USER_LIMITS,
    Expressions,
    Rights,
    RoleDefinition,
    TopicPermission,
    UserDefinition,
)
from broker.access.expressions import Expression
from broker.access.imported_hashes import ImportedHash, mosquitto_hash, rabbitmq_hash
from broker.access.logins import GUEST, Logins
from broker.access.passwords import NO_PASSWORD, ImportedPassword, Password
from broker.access.permissions import MANAGEMENT_TAGS, MONITORING, Permissions
from broker.access.quota_rate import QuotaRate, Sharers
from broker.access.rights import (
    CLUSTER,
    GROUP,
    NAMED_RIGHTS,
    SESSION,
    SUBJECT,
    TRANSACTIONAL_ID,
    Right,
)
from broker.access.scram_credentials import ScramCredentials
from broker.access.tokens import Bearer
from broker.access.user import User
from broker.access.user_quotas import UserQuotas
from broker.access.users import Account, Users
from broker.access.validation import warnings
