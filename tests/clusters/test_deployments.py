import pytest

from tests.stores.contract import StoreContract

pytestmark = pytest.mark.full


class TestStore(StoreContract):
    pass
