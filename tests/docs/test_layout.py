"""What the contributors' pages say about the source holds."""

import re
from collections import Counter

from tests.support.pages import ROOT

PACKAGES = [ROOT / "client/python/checkpointd", ROOT / "server/checkpointd_server"]


def test_no_package_has_more_than_14_modules():
    modules = Counter(path.parent for package in PACKAGES for path in package.rglob("*.py"))
    assert len(modules) > 10
    assert not {package: count for package, count in modules.items() if count > 14}


def test_every_file_that_the_pages_for_contributors_name_exists():
    text = "".join((ROOT / "docs" / page).read_text() for page in ("architecture.md", "contributing.md"))
    named = set(re.findall(r"`([\w/]+(?:\.(?:py|proto|sql|toml)|/))`", text))
    assert len(named) > 20
    assert not [name for name in named if not any((root / name).exists() for root in [ROOT, *PACKAGES])]
