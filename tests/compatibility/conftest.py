import pytest

from tests.compatibility.release import first_release
from tests.compatibility.stored import skip_unless_it_has_the_store


@pytest.fixture
def old(request):
    if "database" in request.fixturenames:
        skip_unless_it_has_the_store(request.getfixturevalue("database"), "0.1.0")
    return first_release()
