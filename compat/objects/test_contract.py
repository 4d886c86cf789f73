"""The stores' contract on PostgreSQL, with every entry moved to SeaweedFS as it is committed."""

import pytest

from broker.store.objects import locate
from broker.store.postgres import PostgresStore
from tests.objects.test_contract import *  # noqa: F403
from tests.objects.test_contract import subject_of

pytestmark = pytest.mark.extended


@pytest.fixture
def subject(request, url, s3, name, monkeypatch):
    def start(post):
        store = PostgresStore(url, post, "one", 30_000)
        store.started()
        return store

    for variable, value in s3.env.items():
        monkeypatch.setenv(variable, value)
    subject = subject_of(start, locate(f"{s3.url}/{name}", False, s3.env).connect(), request)
    yield subject
    subject.store.close()
