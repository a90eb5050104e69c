"""Damage to valid bytes. CHECKPOINTD_TEST_SEED picks another seed, and CHECKPOINTD_TEST_FUZZ multiplies the cases."""

import os

SEED = int(os.environ.get("CHECKPOINTD_TEST_SEED", "1"))
SCALE = int(os.environ.get("CHECKPOINTD_TEST_FUZZ", "1"))
_TELLING = [b"\x00", b"\xff", b"\x7f", b"\x80", b"\xc1", b"\x91", b"\x81", b"\xc0", b"\xff" * 4, b"\xff" * 9 + b"\x01"]


def mutate(chance, data, others=()):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        at = chance.randint(0, len(data))
        match chance.randrange(6):
            case 0:
                del data[at : at + chance.choice([1, 4, len(data)])]
            case 1:
                data[at:at] = chance.choice([*_TELLING, *others])
            case 2:
                data[at : at + 1] = chance.choice(_TELLING)
            case 3 if at < len(data):
                data[at] ^= 1 << chance.randrange(8)
            case _:
                data[at : at + 1] = chance.randbytes(1)
    return bytes(data)
