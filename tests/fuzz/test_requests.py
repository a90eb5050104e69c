"""Random and damaged requests get an answer or a refusal. None fails inside the server, or harms a thread."""

import base64
import random
from collections import Counter
from contextlib import suppress

import msgspec
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field

from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._v1 import memory_pb2
from checkpointd_server.api.methods import METHODS, UNARY_METHODS
from checkpointd_server.engine.history import paging
from checkpointd_server.engine.settings import Settings
from checkpointd_server.engine.sweeper import Sweeper
from checkpointd_server.engine.txn.runner import CallContext, Runner
from checkpointd_server.errors import InvalidArgumentError, NotFoundError, ServiceError
from checkpointd_server.stores import open_store
from tests.fuzz.mutations import SCALE, SEED, mutate

NAMES = ["a", "b", "c"]
NEEDED = {"thread_id", "target_thread_id", "checkpoint", "key", "value", "checkpoint_id", "data", "reason", "name"}
NEEDED |= {"interrupt_id", "seconds"}
NEEDED_BY_A_LEASE = ("LeaseRequest.lease_id", "LeaseRequest.ttl")
ODD_TEXT = ["", "\x00", "é" * 512, "x" * 1025, "{a}", "\U0010ffff", "null"]
ODD_NUMBERS = [-1, -2, 2**31 - 1, -(2**31), 2**40, 2**53, 2**63 - 1, -(2**63)]
DATA = [
    b"\x80",
    b"\x81\xa1a\x01",
    b"\xc4\x64" + bytes(100),
    b"\x81\xa1a\xd6\xff\x00\x00\x00\x01",
    b"\xd5\x09{}",
    b"\xc1",
]
JSON = ["{}", '{"a": 1}', '{"a": 1e999}', '{"a": "\\ud800"}', '{"a": ' + "9" * 5000 + "}", "[" * 300, '{"a": [{}]}']


@pytest.fixture
async def runner():
    store = await open_store("memory://")
    yield Runner(store, Settings())
    await store.close()


async def call(runner, name, request):
    request = METHODS[name].request(request if isinstance(request, bytes) else request.SerializeToString())
    return await METHODS[name].handler(CallContext(runner, "tenant"), request)


class Requests:
    """Made from the contract's descriptors, so that a new field is fuzzed too. Few names, so that they meet."""

    def __init__(self, chance):
        self.chance, self.value_ids = chance, [b"1", b"2"]

    def fill(self, message, depth=0):
        for field in message.DESCRIPTOR.fields:
            needed = field.name in NEEDED or field.full_name.endswith(NEEDED_BY_A_LEASE)
            if self.chance.random() > (0.9 if needed else 0.25 - 0.03 * depth):
                continue
            slot = getattr(message, field.name)
            if field.message_type and field.message_type.GetOptions().map_entry:
                value = field.message_type.fields_by_name["value"]
                if value.message_type:
                    self.fill(slot[self.scalar(field.message_type.fields_by_name["key"])], depth + 1)
                else:
                    slot[self.scalar(value)] = self.scalar(value)
            elif hasattr(slot, "extend"):
                for _ in range(self.chance.randint(1, 2)):
                    self.fill(slot.add(), depth + 1) if field.message_type else slot.append(self.scalar(field))
            elif field.message_type:
                self.fill(slot, depth + 1)
            else:
                setattr(message, field.name, self.scalar(field))
        return message

    def scalar(self, field):
        choose, odd = self.chance.choice, self.chance.random() < 0.08
        if field.type == Field.TYPE_STRING:
            if field.name == "request_id":
                return str(self.chance.randrange(2000))
            return choose(JSON if field.name in ("json", "value", "filter") else ODD_TEXT if odd else NAMES)
        if field.type == Field.TYPE_BYTES:
            data = choose(self.value_ids[:2] + self.value_ids[-3:] if "id" in field.name else DATA)
            return mutate(self.chance, data) if odd else data
        if field.type == Field.TYPE_BOOL:
            return self.chance.random() < 0.5
        if field.type == Field.TYPE_FLOAT:
            return choose([float("nan"), float("inf"), 1e38, 1e-45] if odd else [0.0, 1.0, -1.0])
        bits = 63 if field.type == Field.TYPE_INT64 else 31
        return choose([one for one in ODD_NUMBERS if -(2**bits) <= one < 2**bits] if odd else range(4))

    def sharing(self):
        """Chance alone seldom spells a valid definition."""
        request = pb.PutRequest(thread_id=self.chance.choice(NAMES), follow_head=True)
        definition = request.definitions.add(id=b"1")
        definition.parts.add(chunks=self.chance.choices(DATA, k=3))
        if len(self.value_ids) > 2 and self.chance.random() < 0.7:
            span = {"offset": self.chance.randrange(5), "length": self.chance.randrange(9)}
            definition.parts.add(source_id=self.chance.choice(self.value_ids[-4:]), **span)
        request.checkpoint.values["a"].id = b"1"
        return request


async def test_any_request_is_answered_or_refused_and_leaves_every_thread_readable(runner):
    chance, accepted = random.Random(SEED), Counter()
    requests = Requests(chance)
    for number in range(5000 * SCALE):
        name = chance.choice([*UNARY_METHODS, *["Put"] * 5, "Fork"])
        shares = name == "Put" and chance.random() < 0.4
        kind = getattr(pb, f"{name}Request", None) or getattr(memory_pb2, f"{name}Request")
        data = (requests.sharing() if shares else requests.fill(kind())).SerializeToString()
        if chance.random() < 0.25:
            data = mutate(chance, data)
        try:
            response = await call(runner, name, data)
        except ServiceError as error:
            is_ahead = "this writer has seen" in str(error)  # a made-up `min_revision`
            assert is_ahead or error.reason not in ("INTERNAL", "DATA_LOSS", "UNAVAILABLE"), (name, data, error)
        except Exception as error:
            raise AssertionError(f"{name} failed on {data!r}") from error
        else:
            accepted[name] += 1
            if shares:
                requests.value_ids.append(response.value_id_prefix + b"1")
        if number % 100 == 99:
            await Sweeper(runner).sweep()
            for thread in NAMES:
                await call(runner, "List", pb.ListRequest(thread_id=thread, filter=pb.Value(json='{"a": null}')))
                with suppress(NotFoundError):
                    await call(runner, "LiftHold", pb.LiftHoldRequest(thread_id=thread))
                await call(runner, "Delete", pb.DeleteRequest(thread_id=thread))  # and its lease
            # Chance alone seldom brings a call to a checkpoint that is there, that is tagged, or that asks.
            asks = [{"checkpoint_id": "a", "task_id": "a", "interrupts": [{"id": name} for name in NAMES]}]
            for thread in NAMES[1:]:
                await call(
                    runner, "Put", pb.PutRequest(thread_id=thread, checkpoint={"id": "a", "next": ["a"]}, writes=asks)
                )
                await call(runner, "Tag", pb.TagRequest(thread_id=thread, name="a"))
    assert set(accepted) >= set(UNARY_METHODS) - {"RecordResult"}  # which needs a key that cannot be guessed


@pytest.mark.parametrize("name", ["List", "ListThreads", "ListDeltas"])
async def test_a_damaged_or_forged_page_token_gives_a_page_or_a_refusal(runner, name, monkeypatch):
    monkeypatch.setattr(paging, "_digest", lambda *_: bytes(8))  # it is no secret, so anyone can sign a cursor
    chance = random.Random(SEED)
    for number in range(6):
        put = pb.PutRequest(thread_id=NAMES[number // 5], follow_head=True)
        put.checkpoint.id = str(number)
        put.checkpoint.delta_keys.append("a")
        size = 1 << 20 if name == "ListDeltas" else 1
        put.writes.add(checkpoint_id=str(number)).writes.add(key="a").value.data = bytes(size)
        await call(runner, "Put", put)
    request = {
        "List": pb.ListRequest(thread_id="a", page_size=1),
        "ListThreads": pb.ListThreadsRequest(page_size=1),
        "ListDeltas": pb.ListDeltasRequest(thread_id="a", keys=["a"]),
    }[name]
    token = base64.urlsafe_b64decode((await call(runner, name, request)).next_page_token)
    cursor, outcomes = msgspec.msgpack.decode(token[8:]), Counter()
    odd = [*ODD_NUMBERS, *ODD_TEXT, 0, 2**64 - 1, b"", bytes(100), b"\xff" * 8, None, [], ["a"] * 3, 0.5]

    def forged():
        if not isinstance(cursor, list):
            return chance.choice(odd)
        return [chance.choice(odd) if chance.random() < 0.3 else one for one in cursor]

    for _ in range(400 * SCALE):
        data = mutate(chance, token) if chance.random() < 0.5 else bytes(8) + msgspec.msgpack.encode(forged())
        request.page_token = base64.urlsafe_b64encode(data).decode()[: None if chance.random() < 0.9 else -1]
        try:
            await call(runner, name, request)
            outcomes["page"] += 1
        except (InvalidArgumentError, NotFoundError):  # the latter for a token from before a prune
            outcomes["refusal"] += 1
    assert outcomes["page"] and outcomes["refusal"]
