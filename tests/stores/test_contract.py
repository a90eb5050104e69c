import pytest

from tests.stores.contract import StoreContract
from tests.stores.replicas import ReplicaPromises


class TestStore(StoreContract):
    pass


class TestReplicas(ReplicaPromises):
    @pytest.fixture(params=[320, pytest.param(2000, marks=[pytest.mark.full, pytest.mark.timeout(1200)])])
    def total(self, request):
        return request.param
