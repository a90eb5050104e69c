import os

import pytest


@pytest.fixture(autouse=True, scope="package")
def _no_ambient_exporter():
    """A developer's own OTEL_* variables would send these tests' telemetry to their collector."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("OTEL_")]:
            patch.delenv(name)
        yield
