"""A definitions file as people write and save it reads the same as a clean one."""

import json

import pytest

from broker.errors import Invalid
from protocols.http.definitions.files import read_definitions

DOCUMENT = {
    "vhosts": [{"name": "/"}],
    "users": [{"name": "zoë", "password": "it's \"//a/*b*/,]\\", "tags": ""}],
    "permissions": [{"user": "zoë", "vhost": "/", "write": r"^amq\.gen-\w+"}],
}
CLEAN = json.dumps(DOCUMENT, indent=2, ensure_ascii=False)
BY_HAND = r"""// Don't edit "this" on the server.
{
  'vhosts': [{"name": "\/",}, /* {"name": "old"}, */ ],
  "users": [{"name": "zo\u00eb", "password": 'it\'s "//a/*b*/,]\\', "tags": ''}],
  "permissions": [{"user": "zoë", "vhost": "/", "write": "^amq\.gen-\w+"}], // the end
}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n\n \t"])
@pytest.mark.parametrize("text", [CLEAN, BY_HAND], ids=["clean", "by hand"])
def test_every_spelling_gives_the_same_document(text, line_end, encoding):
    document, definitions = read_definitions(text.replace("\n", line_end).encode(encoding))
    assert document == DOCUMENT
    assert definitions.permissions[0].write == r"^amq\.gen-\w+"


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b'/* one\ntwo */ {"queues": [] "users": []}', "line 2 column 22"),
        (b'{"queues": [{"name": "q}]}', "Unterminated string"),
        (b'{"queues": [{"name": "caf\xe9"}]}', "utf-8"),
        (b'{"queues": [{"name": 5}]}', r"queues\[0\].name"),
        (b"[]", "expected an object"),
        (b"[" * 100_000, "recursion|Stack|Expecting"),
        (b'"' + b'\\"\\.' * 100_000, "Unterminated string"),
        (b"[" + b"1,/*" * 100_000, "Expecting"),
    ],
    ids=range(8),
)
def test_a_fault_is_named(data, complaint):
    with pytest.raises(Invalid, match=complaint):
        read_definitions(data)
