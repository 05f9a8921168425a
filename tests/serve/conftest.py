import pytest

from tests.serve import exports
from tests.serve.serving import serving
from tests.stored.test_directories import unpack


@pytest.fixture(scope="session")
def assortment(tmp_path_factory):
    return exports.save(tmp_path_factory.mktemp("assortment") / "123", exports.assortment)


@pytest.fixture(scope="session")
def client(assortment):
    with serving(assortment.parent, poll_seconds=0) as client:
        yield client


@pytest.fixture(scope="session")
def half_plus_three(tmp_path_factory):
    return exports.half_plus(tmp_path_factory.mktemp("half") / "export", 3)


@pytest.fixture(scope="session")
def stored(tmp_path_factory):
    return unpack("format_1_by_task.tar.xz", tmp_path_factory.mktemp("stored"))
