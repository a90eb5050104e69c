import pytest

pytest.register_assert_rewrite("tests.stores.contract")

from tests.stores.contract import StoreContract  # noqa: E402


class TestStore(StoreContract):
    pass
