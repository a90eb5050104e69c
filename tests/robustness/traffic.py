"""Concurrent clients that record what they asked and what they were told.

They speak the bare contract, so that each retry can go to another replica and some can give up at once.
"""

import asyncio
import itertools
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

import grpc
from google.protobuf.message_factory import GetMessageClass
from google.rpc import error_details_pb2, status_pb2

from checkpointd._transport.connection import SERVICE
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd._v1 import memory_pb2
from tests.robustness.memories import Memories

CLIENTS = 8
THREADS = 5
"""In use at a time. They are replaced often, as the checker's work is exponential in a thread's unknown writes."""
ROUND = 600
TTL_MS = 1500
ATTEMPT_SECONDS = 3
PATIENCE_SECONDS = 180
RPCS = {
    rpc.name: rpc
    for module in (pb, memory_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for rpc in service.methods
}
READS = {"Get", "List", "GetItems", "SearchItems"}
REFUSALS = {"CONFLICT", "LEASE_HELD", "LEASE_LOST", "NOT_FOUND", "ALREADY_EXISTS"}
MIX = {"put": 38, "get": 20, "list": 10, "fork": 6, "delete": 6, "prune": 6, "lease": 8, "receipt": 8, "memory": 35}
CHANNEL = [
    ("grpc.enable_retries", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 200),
    ("grpc.max_receive_message_length", -1),
    ("grpc.use_local_subchannel_pool", 1),
]


def own_bytes(checkpoint_id):
    """They follow from the id. Most are stored inline, some in chunks, and a few in several commits."""
    number = int(checkpoint_id[1:])
    return checkpoint_id.encode() * (25_000 if number % 53 == 0 else 2_500 if number % 7 == 0 else 10)


def resolved(held, definitions):
    """The bytes of each value id: those that the caller held, and those that an answer has defined."""
    values = dict(held)
    for definition in definitions:
        values[definition.id] = b"".join(
            values[part.source_id][part.offset : part.offset + part.length] + b"".join(part.chunks)
            if part.source_id
            else b"".join(part.chunks)
            for part in definition.parts
        )
    return values


@dataclass(eq=False)
class Attempt:
    replica: int
    ended: int | None = None
    answered: bool = False


class _FailedError(Exception):
    """With the serialized status, which is empty if the server gave none."""


async def _alone(channel, method, data):
    try:
        return await channel.unary_unary(f"/{RPCS[method].containing_service.full_name}/{method}")(
            data, timeout=ATTEMPT_SECONDS
        )
    except grpc.aio.AioRpcError as error:
        raise _FailedError((error.trailing_metadata() or {}).get("grpc-status-details-bin") or b"") from None


async def _in_pipeline(channel, method, data):
    message = pb.PipelineRequest(calls=[{"method": method, "request": data}]).SerializeToString()
    try:
        # On the wire, a stream of one message each way is a unary call.
        answered = await channel.unary_unary(f"/{SERVICE}/Pipeline")(message, timeout=ATTEMPT_SECONDS)
    except grpc.aio.AioRpcError:
        raise _FailedError(b"") from None
    (answer,) = pb.PipelineResponse.FromString(answered).answers
    if answer.HasField("status"):
        raise _FailedError(answer.status)
    return answer.response


class Traffic:
    def __init__(self, addresses, seed):
        self.history, self.outcomes, self.torn = [], Counter(), []
        self.writing, self.written = set(), Counter()
        """The attempts at a write that are in flight, and how many each replica has acknowledged."""
        self.stopping = False
        self.seen = defaultdict(int)
        self.held = defaultdict(dict)
        """By thread: the bytes of a few value ids. They outlive a delete, after which the server must refuse them."""
        self.copied = {}
        """By checkpoint: the start of its value, which it took from another."""
        self.copies = 0
        self.receipts, self.memories = set(), set()
        self._channels = [grpc.aio.insecure_channel(address, CHANNEL) for address in addresses]
        self._seed, self._ids, self._began = seed, itertools.count(1), time.monotonic()

    async def run(self):
        await asyncio.gather(*(_Client(self, number, self._seed).run() for number in range(CLIENTS)))

    async def read_everything(self):
        client = _Client(self, 0, self._seed)
        others = ("intent", "result", "read items", "write items")
        for thread in sorted({op["thread"] for op in self.history if op["kind"] not in others}):
            await client.list(thread)
        for thread, key in sorted(self.receipts):
            await client.intent(thread, key)
        for root in sorted(self.memories):
            await Memories(client).read_everything(root)

    async def close(self):
        for channel in self._channels:
            await channel.close()

    def new_id(self, prefix):
        return f"{prefix}{next(self._ids)}"

    def threads(self):
        """Those to fork between, two that expire, and one with receipts, which is never deleted or leased.

        The clock replaces those that expire, so that each is still written at its first due time, on any machine.
        """
        current, period = self.outcomes.total() // ROUND, int((time.monotonic() - self._began) * 1000 // (3 * TTL_MS))
        expiring = [f"expiring{period}-{number}" for number in range(2)]
        return [f"t{current}-{number}" for number in range(THREADS)], expiring, f"paying{current}"

    def hold(self, thread, value_id, data):
        self.held[thread] = dict([*self.held[thread].items()][-3:]) | {value_id: data}

    async def attempt(self, chance, method, request):
        """The outcome, and the response or the refusal's details. The outcome is None if there was no answer."""
        ready = [n for n, one in enumerate(self._channels) if one.get_state(True) == grpc.ChannelConnectivity.READY]
        attempt = Attempt(chance.choice(ready or range(len(self._channels))))
        if method not in READS and ready:
            self.writing.add(attempt)
        try:
            send = _in_pipeline if chance.random() < 0.5 else _alone
            data = await send(self._channels[attempt.replica], method, request.SerializeToString())
        except _FailedError as error:
            info, status = error_details_pb2.ErrorInfo(), status_pb2.Status.FromString(error.args[0])
            if status.details:
                status.details[0].Unpack(info)
            if info.reason in ("", "UNAVAILABLE", "OVERLOADED"):
                return None, None
            if info.reason not in {*REFUSALS, "VALUE_NOT_HELD"}:
                self.torn.append(
                    f"{getattr(request, 'thread_id', 'memory')}: {method} gave {info.reason}: {status.message}"
                )
                return "UNKNOWN", None
            attempt.answered = True
            return info.reason, info.metadata
        else:
            attempt.answered = True
            self.written[attempt.replica] += method not in READS
            return "OK", GetMessageClass(RPCS[method].output_type).FromString(data)
        finally:
            attempt.ended = time.monotonic_ns()
            self.writing.discard(attempt)

    def inspect(self, thread, checkpoints, values):
        """Newest first. With the head and the count that the model checks, this pins down the whole history."""
        for checkpoint, older in itertools.zip_longest(checkpoints, checkpoints[1:]):
            value = checkpoint.values["value"]
            if values.get(value.id, value.data) != self.copied.get(checkpoint.id, b"") + own_bytes(checkpoint.id):
                self.torn.append(f"{thread}: {checkpoint.id} has another value")
            elif value.id:
                self.hold(thread, value.id, values[value.id])
            if older and older.id != checkpoint.parent_id:
                self.torn.append(f"{thread}: {checkpoint.id} does not follow {older.id}")
            if [write.value.data for task in checkpoint.writes for write in task.writes] != [checkpoint.id.encode()]:
                self.torn.append(f"{thread}: {checkpoint.id} lacks the write that was committed with it")


def _described(receipt):
    arguments, result = receipt.arguments.data.decode(), receipt.result.data.decode()
    return {"key": receipt.idempotency_key, "arguments": arguments, "result": result}


class _Client:
    def __init__(self, traffic, number, seed):
        self.traffic, self.number, self.chance = traffic, number, random.Random(f"{seed}/{number}")
        self.lease_id = ""

    async def run(self):
        while not self.traffic.stopping:
            plain, expiring, paying = self.traffic.threads()
            kind = self.chance.choices(list(MIX), MIX.values())[0]
            if kind == "fork":
                await self.fork(*self.chance.sample(plain, 2))
            elif kind == "memory":
                self.traffic.memories.add(root := f"memory{self.traffic.outcomes.total() // ROUND}")
                await Memories(self).any_call(root)
            else:
                # A prune puts the sweeper's next visit off, so one that expires is spared those, and leases with them.
                busy = [*plain, expiring[0]]
                threads = {"delete": plain, "lease": busy, "prune": [*busy, paying], "receipt": [paying]}
                await getattr(self, kind)(self.chance.choice(threads.get(kind, [*plain, *expiring, paying])))

    async def call(self, method, request, op):
        """Records the operation, and gives the response if it succeeded."""
        traffic, chance = self.traffic, self.chance
        if hasattr(request, "request_id"):
            request.request_id = op.setdefault("id", traffic.new_id("r"))
        gives_up = method not in READS and chance.random() < 0.2
        loses_reply = method not in READS and chance.random() < 0.03
        op |= {"client": self.number, "call": time.monotonic_ns()}
        doubt, deadline = False, time.monotonic() + PATIENCE_SECONDS
        while True:
            outcome, answer = await traffic.attempt(chance, method, request)
            if outcome == "OK" and loses_reply:
                loses_reply = False
                continue
            if outcome:
                break
            doubt = method not in READS
            await asyncio.sleep(0.1)
            if gives_up:
                outcome = "UNKNOWN"
                break
            assert time.monotonic() < deadline, f"{method} got no answer for {PATIENCE_SECONDS} s"
        op |= {"return": time.monotonic_ns(), "outcome": outcome}
        traffic.outcomes[outcome] += 1
        if outcome == "VALUE_NOT_HELD":  # The model does not know which values a thread holds.
            traffic.held[op["thread"]] = {}
            traffic.history += [op | {"outcome": "UNKNOWN"}] * doubt
            return None
        if doubt and outcome in REFUSALS - {"LEASE_LOST"}:
            traffic.history.append(op | {"outcome": "UNKNOWN", "late": outcome != "NOT_FOUND"})
            op["doubt"] = outcome != "NOT_FOUND"
        if outcome == "CONFLICT":
            op |= {"revision": int(answer["revision"]), "head": answer["head_id"]}
        traffic.history.append(op)
        if outcome == "OK" and hasattr(answer, "revision"):
            op["revision"] = traffic.seen[op["thread"]] = answer.revision
        return answer if outcome == "OK" else None

    def condition(self, op, share, writer=""):
        op["lease"] = self.lease_id
        if self.chance.random() < share:
            op["expected"] = self.traffic.seen[op["thread"]]
        return pb.Condition(expected_revision=op.get("expected"), writer_id=writer, lease_id=self.lease_id)

    async def put(self, thread):
        op = {"kind": "put", "thread": thread, "id": self.traffic.new_id("c")}
        op["writer"] = f"w{self.number}" if self.chance.random() < 0.2 else ""
        request = pb.PutRequest(
            thread_id=thread, condition=self.condition(op, 0.9 if op["writer"] else 0.4, op["writer"]), follow_head=True
        )
        request.checkpoint.id = op["id"]
        data = self.spell(request) if self.chance.random() < 0.5 else own_bytes(op["id"])
        if not request.definitions:
            request.checkpoint.values["value"].data = data
        request.writes.add(checkpoint_id=op["id"], task_id="task").writes.add(key="key").value.data = op["id"].encode()
        if thread.startswith("expiring"):
            request.changes.retention.ttl.FromMilliseconds(TTL_MS)
            op["ttl"] = TTL_MS * 10**6
        if response := await self.call("Put", request, op):
            op["head"] = response.parent_id
            if request.definitions:
                self.traffic.hold(thread, response.value_id_prefix + b"v", data)
                self.traffic.copies += op["id"] in self.traffic.copied

    def spell(self, request):
        """Defines the value as a range of one that the thread held, and then new chunks. Gives its bytes."""
        checkpoint, held = request.checkpoint, self.traffic.held[request.thread_id]
        checkpoint.values["value"].id, data = b"v", own_bytes(checkpoint.id)
        part = request.definitions.add(id=b"v").parts.add()
        part.chunks.extend(data[start : start + 4000] for start in range(0, len(data), 4000))
        if not held:
            return data
        part.source_id, source = self.chance.choice([*held.items()][-2:])
        part.offset = self.chance.randrange(len(source))
        part.length = self.chance.randint(1, min(len(source) - part.offset, 9000))
        copied = self.traffic.copied[checkpoint.id] = source[part.offset : part.offset + part.length]
        return copied + data

    def sharing(self, thread):
        """Half of the reads ask for values by id."""
        held = self.traffic.held[thread]
        return (held, pb.Sharing(held_ids=held)) if self.chance.random() < 0.5 else ({}, None)

    async def get(self, thread):
        op = {"kind": "get", "thread": thread, "lease": self.lease_id}
        held, sharing = self.sharing(thread)
        request = pb.GetRequest(thread_id=thread, lease_id=self.lease_id or None, sharing=sharing)
        if response := await self.call("Get", request, op):
            op["head"] = response.checkpoint.id
            found = [response.checkpoint] if response.HasField("checkpoint") else []
            self.traffic.inspect(thread, found, resolved(held, response.definitions))

    async def list(self, thread):
        op = {"kind": "list", "thread": thread}
        held, sharing = self.sharing(thread)
        if response := await self.call("List", pb.ListRequest(thread_id=thread, page_size=1000, sharing=sharing), op):
            op["head"] = response.checkpoints[0].id if response.checkpoints else ""
            op["count"] = None if response.next_page_token else len(response.checkpoints)
            self.traffic.inspect(thread, response.checkpoints, resolved(held, response.definitions))

    async def delete(self, thread):
        op = {"kind": "delete", "thread": thread}
        if response := await self.call(
            "Delete", pb.DeleteRequest(thread_id=thread, condition=self.condition(op, 0.3)), op
        ):
            op["count"] = int(response.deleted)

    async def prune(self, thread):
        op = {"kind": "prune", "thread": thread, "keep": self.chance.randint(1, 6)}
        request = pb.PruneRequest(thread_id=thread, condition=self.condition(op, 0.2), keep_last=op["keep"])
        if response := await self.call("Prune", request, op):
            op["count"] = response.removed_checkpoints

    async def fork(self, source, target):
        """It reads the source at one moment and creates the target at another, so each is checked on its own."""
        if self.chance.random() < 0.5:
            await self.delete(target)
        op = {"kind": "fork", "thread": target}
        scope = self.chance.choice([pb.FORK_SCOPE_UNSPECIFIED, pb.FORK_SCOPE_THREAD])
        if response := await self.call(
            "Fork", pb.ForkRequest(thread_id=source, target_thread_id=target, scope=scope), op
        ):
            op |= {"head": response.thread.head_id, "count": response.thread.checkpoint_count}
            self.traffic.history.append(op | {"kind": "source", "thread": source})
            op["revision"] = response.thread.revision
        elif op["outcome"] == "NOT_FOUND":
            op |= {"kind": "source", "thread": source}

    async def receipt(self, thread):
        """Several clients attempt each effect, and most of them record a result."""
        key = f"effect{self.traffic.outcomes.total() // 40}"
        self.traffic.receipts.add((thread, key))
        if (receipt := await self.intent(thread, key)) and self.chance.random() < 0.6:
            op = {"kind": "result", "thread": f"{thread}-{key}", "id": self.traffic.new_id("e")}
            request = pb.RecordResultRequest(thread_id=thread, key=key, idempotency_key=receipt.idempotency_key)
            request.result.data = op["id"].encode()
            if response := await self.call("RecordResult", request, op):
                op["receipt"] = _described(response.receipt)

    async def intent(self, thread, key):
        """Each receipt is checked on its own, as if it were a thread."""
        op = {"kind": "intent", "thread": f"{thread}-{key}", "id": self.traffic.new_id("e")}
        request = pb.RecordIntentRequest(thread_id=thread, key=key, arguments={"data": op["id"].encode()})
        if response := await self.call("RecordIntent", request, op):
            op |= {"receipt": _described(response.receipt), "created": response.created}
        return response and response.receipt

    async def lease(self, thread):
        """A short run under a lease. A few holders stall until it has run out, and then go on."""
        lease_id = self.traffic.new_id("l")

        async def acquire(kind):
            request = pb.AcquireLeaseRequest(thread_id=thread, lease_id=lease_id, renew=kind == "renew")
            request.ttl.FromMilliseconds(TTL_MS)
            op = {"kind": kind, "thread": thread, "lease": lease_id, "ttl": TTL_MS * 10**6}
            return await self.call("AcquireLease", request, op)

        if not await acquire("acquire"):
            return
        self.lease_id = lease_id
        await self.get(thread)
        if self.chance.random() < 0.02:
            await asyncio.sleep(TTL_MS / 1000 * self.chance.uniform(0.8, 1.6))
        if self.chance.random() < 0.3:
            await acquire("renew")
        await self.chance.choice([self.put, self.put, self.put, self.prune])(thread)
        request = pb.ReleaseLeaseRequest(thread_id=thread, lease_id=lease_id)
        await self.call("ReleaseLease", request, {"kind": "release", "thread": thread, "lease": lease_id})
        if self.chance.random() < 0.2:
            await self.put(thread)
        self.lease_id = ""
