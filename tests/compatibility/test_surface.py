from tests.compatibility import surface


def missing(lines, others):
    return "\n".join(sorted(set(lines) - set(others)))


def test_no_public_name_argument_or_flag_is_removed_or_changed():
    gone = missing(surface.BASELINE.read_text().splitlines(), surface.lines())
    assert not gone, f"these are promised:\n{gone}"


def test_nothing_becomes_public_by_accident():
    new = missing(surface.lines(), surface.BASELINE.read_text().splitlines())
    assert not new, f"make these private, or promise them with `make baseline`:\n{new}"
