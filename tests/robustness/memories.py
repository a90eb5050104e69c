"""A client's calls of long-term memory. Each namespace is checked on its own, as if it were a thread."""

import json
import math

from checkpointd._v1 import memory_pb2 as pb

KEYS = range(3)
"""As many as checker/memory.go has room for."""
USERS = ("u0", "u1")
MIX = {"write": 5, "get": 2, "search": 1, "search_by_meaning": 2}
_SCORES = 1 << 20


def _vector(write_id):
    """Its cosine to (1, 0) tells which write it came from."""
    cosine = int(write_id[1:]) / _SCORES
    return pb.Embedding(values=[cosine, math.sqrt(1 - cosine**2)])


def _seen(key, item):
    return {"key": key, "value": json.loads(item.value)["id"] if item.revision else "", "revision": item.revision}


class Memories:
    """Each call takes the label above the users' namespaces."""

    def __init__(self, client):
        self.call, self.traffic, self.chance = client.call, client.traffic, client.chance

    async def any_call(self, root):
        await getattr(self, self.chance.choices(list(MIX), MIX.values())[0])(root)

    async def write(self, root):
        """Puts and deletes up to all the items at once, half of the time on a condition."""
        namespace = root, self.chance.choice(USERS)
        name, keys = "-".join(namespace), self.chance.sample(KEYS, self.chance.choice([1, 1, 2, 3]))
        op = {"kind": "write items", "thread": name, "id": self.traffic.new_id("m"), "items": []}
        request = pb.WriteItemsRequest()
        for key in keys:
            place, puts = {"namespace": namespace, "key": str(key)}, self.chance.random() < 0.8
            item = place | {"value": json.dumps({"id": op["id"]}), "embeddings": [_vector(op["id"])]}
            request.writes.append(pb.ItemWrite(put=item) if puts else pb.ItemWrite(delete=place))
            op["items"].append({"key": key, "value": op["id"] if puts else ""})
        if self.chance.random() < 0.5:
            op["expected"] = request.writes[0].expected_revision = self.traffic.seen[name, keys[0]]
        if response := await self.call("WriteItems", request, op):
            for item, revision in zip(op["items"], response.revisions, strict=True):
                item["revision"] = revision
                self.traffic.seen[name, item["key"]] = revision if item["value"] else 0

    async def get(self, root, user=None, key=None):
        namespace, key = (root, user or self.chance.choice(USERS)), self.chance.choice(KEYS) if key is None else key
        op = {"kind": "read items", "thread": "-".join(namespace)}
        request = pb.GetItemsRequest(keys=[{"namespace": namespace, "key": str(key)}])
        if response := await self.call("GetItems", request, op):
            op["items"] = [_seen(key, response.items[0])]
            self.traffic.seen[op["thread"], key] = response.items[0].revision

    async def search(self, root, query=None):
        """A search is no snapshot: each item, its absence and its score must be right at some moment of the call.

        One of those is recorded for each namespace, as the checker's work is exponential in the reads that overlap.
        """
        op = {"kind": "read items", "thread": f"{root}-{USERS[0]}"}
        if not (response := await self.call("SearchItems", pb.SearchItemsRequest(prefix=[root], query=query), op)):
            return
        found = {(item.namespace[-1], int(item.key)): item for item in response.items}
        if len(found) < len(response.items) or response.next_page_token:
            self.traffic.torn.append(f"{root}: a search has repeated an item, or has not ended")

        def sample(user):
            item = found.get((user, key := self.chance.choice(KEYS)), pb.Item())
            if item.HasField("score") and self.chance.random() < 0.5:
                return [{"key": key, "value": f"m{round(item.score * _SCORES)}"}]
            return [_seen(key, item)]

        op["items"] = sample(USERS[0])
        self.traffic.history += (op | {"thread": f"{root}-{user}", "items": sample(user)} for user in USERS[1:])

    async def search_by_meaning(self, root):
        await self.search(root, pb.Embedding(values=[1, 0]))

    async def read_everything(self, root):
        for user in USERS:
            for key in KEYS:
                await self.get(root, user, key)
        await self.search(root)
        await self.search_by_meaning(root)
