"""The stores that each release left as fixtures, with the answers that it gave."""

import gzip
import json

import pytest

from tests.compatibility.dumps import dump_of
from tests.compatibility.generate import RELEASES, call


def skip_unless_it_has_the_store(database, release):
    if (database.kind, release) == ("mysql", "0.1.0"):
        pytest.skip("release 0.1.0 has no store on MySQL")


def restore(database, release, name=None):
    """Gives the store's URL."""
    skip_unless_it_has_the_store(database, release)
    dump = dump_of(database, release)
    dump.restore(fixture(release, name or database.kind)["store"])
    return dump.url


def check_answers(address, database, release, name=None):
    for method, fields, old in fixture(release, name or database.kind)["answers"]:
        assert _without_new_fields(call(address, method, fields), old) == old, (method, fields)


def fixture(release, name):
    return json.loads(gzip.decompress((RELEASES / release / f"{name}.json.gz").read_bytes()))


def _without_new_fields(answer, old):
    if isinstance(answer, dict) and isinstance(old, dict):
        return {key: _without_new_fields(value, old[key]) for key, value in answer.items() if key in old}
    if isinstance(answer, list) and isinstance(old, list) and len(answer) == len(old):
        return list(map(_without_new_fields, answer, old))
    return answer
