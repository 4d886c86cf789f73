import pytest

from broker.store.local import LocalStore
from tests.store.driver import Subject


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def local(data):
    """Opens a local store, by default on `data`, and closes it after the test."""
    subjects = []

    def start(directory=data, **options):
        subjects.append(Subject(lambda post: LocalStore(directory, post, **options)))
        return subjects[-1]

    yield start
    for subject in subjects:
        subject.store.close()
