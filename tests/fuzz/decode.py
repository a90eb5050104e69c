"""Decodes damaged values under a memory cap. It is a process of its own, since a decoder's failure may be a crash."""

import faulthandler
import json
import logging
import random
import resource
from collections import Counter
from pathlib import Path

import ormsgpack
import psutil
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from checkpointd import DataLossError, LimitExceededError
from checkpointd._encoding import extensions
from checkpointd._encoding.decoder import Decoder
from checkpointd._encoding.dialect import Dialect
from checkpointd._session.blob import Blob
from checkpointd.langgraph._values import ValueMemo, Values
from tests.fuzz.mutations import SCALE, SEED, mutate
from tests.support.newer import IS_OLD


class Inert(JsonPlusSerializer):
    """What LangGraph's own serializer makes of damaged bytes is not ours to test."""

    def loads_typed(self, data):
        return data


def extension(code, payload):
    return extensions.extension_header(code, len(payload)) + payload


def nested(wrap, levels, data=b"\xc0"):
    for _ in range(levels):
        data = wrap(data)
    return data


def hostile():
    record = ormsgpack.packb(["js", "Thing", None])[:-1]
    yield from (b"\x91" * 100_000 + b"\xc0", b"\x81\xa1a" * 100_000 + b"\xc0")
    for marker in (b"\xdd", b"\xdf", b"\xc6", b"\xdb", b"\xc9"):  # lengths that nothing follows
        yield marker + b"\xff\xff\xff\xff"
        yield extension(extensions.SET, marker + b"\x7f\xff\xff\xff")
    yield from ((marker + b"\x00\x0f\x00\x00") * 200 + bytes(1 << 20) for marker in (b"\xdd", b"\xdf"))
    yield nested(lambda inner: extension(extensions.SET, b"\x91" + inner), 5000)
    yield nested(lambda inner: extension(extensions.RECORD, record + b"\x91" * 190 + inner), 500)
    yield extension(extensions.JSON, b"[" * 1_000_000)
    yield extension(extensions.JSON, b"9" * 1_000_000)


def main():
    faulthandler.enable()
    logging.disable()
    vectors = json.loads((Path(__file__).parents[1] / "vectors/values.json").read_text())
    corpus = [bytes.fromhex(vector["hex"]) for vector in vectors["values"]]
    values = Values(Inert() if IS_OLD else Inert(allowed_msgpack_modules=None), ValueMemo())
    decoders = [Decoder(Dialect()).decode, lambda data: values.decode(Blob([data]))]
    cap = psutil.Process().memory_info().data + (256 << 20)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
    outcomes = Counter()

    def decode(data):
        for decoder in decoders:
            try:
                decoder(data)
                yield "decoded"
            except (DataLossError, LimitExceededError):
                yield "refused"
            except BaseException as error:
                raise AssertionError(f"decoding {data[:200].hex()} failed") from error

    for data in hostile():
        assert set(decode(data)) == {"refused"}, data[:40]
    chance = random.Random(SEED)
    for _ in range(8000 * SCALE):
        data = mutate(chance, chance.choice(corpus), corpus)
        outcomes.update(decode(extension(chance.randrange(-1, 11), data) if chance.random() < 0.3 else data))
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main()
