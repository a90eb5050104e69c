from tests.stores.contract import StoreContract


class TestStore(StoreContract):
    pass
