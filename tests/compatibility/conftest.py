import pytest

from tests.compatibility.release import first_release


@pytest.fixture(scope="session")
def old():
    return first_release()
