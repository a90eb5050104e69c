"""The MySQL store keeps its promises on MariaDB too."""

import pytest

from tests.stores.contract import StoreContract
from tests.stores.replicas import ReplicaPromises
from tests.support.databases import Mariadb
from tests.support.stores import only

pytestmark = [pytest.mark.full, only("mysql")]


@pytest.fixture(scope="module")
def database():
    with Mariadb() as database:
        yield database


class TestStore(StoreContract):
    pass


class TestReplicas(ReplicaPromises):
    pass
