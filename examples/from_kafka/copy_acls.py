"""Copies every ACL of one cluster to another: `copy_acls.py SOURCE.json TARGET.json`.

Each file holds a client's settings, such as {"bootstrap.servers": "kafka:9092"}.
"""

import json
import sys
from pathlib import Path

from confluent_kafka import admin

source, target = (admin.AdminClient(json.loads(Path(each).read_text())) for each in sys.argv[1:3])
everything = admin.AclBindingFilter(
    admin.ResourceType.ANY,
    None,
    admin.ResourcePatternType.ANY,
    None,
    None,
    admin.AclOperation.ANY,
    admin.AclPermissionType.ANY,
)
acls = source.describe_acls(everything).result()
results = target.create_acls(acls) if acls else {}
refused = [f"{acl}: {result.exception()}" for acl, result in results.items() if result.exception()]
print(f"copied {len(acls) - len(refused)} of {len(acls)} ACLs")
sys.exit("\n".join(refused) or None)
