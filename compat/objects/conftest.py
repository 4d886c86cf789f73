from types import SimpleNamespace

import pytest

from compat.cluster.conftest import database, postgres, url  # noqa: F401
from compat.peers import seaweedfs


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with seaweedfs.start(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture
def folder(tmp_path):
    """A `file://` object store: its `url`, the `env` for it, and its objects' `files()`."""
    path = tmp_path / "objects"

    def files():
        return sorted(each for each in path.rglob("*-*") if each.is_file())

    return SimpleNamespace(url=path.as_uri(), env={}, path=path, files=files)


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.extended)])
def objects(request, name):
    store = request.getfixturevalue(request.param)
    return SimpleNamespace(url=f"{store.url}/{name}", env=store.env)
