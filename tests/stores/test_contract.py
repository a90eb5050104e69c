from tests.stores.contract import StoreContract
from tests.stores.replicas import ReplicaPromises


class TestStore(StoreContract):
    pass


class TestReplicas(ReplicaPromises):
    pass
