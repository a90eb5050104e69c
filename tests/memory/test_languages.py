"""Python and JavaScript embed the same texts, and read each other's items."""

import hashlib
import json
import subprocess
from datetime import datetime, timedelta

import pytest

from checkpointd import _memory as memory
from checkpointd._transport.drivers import iterate
from checkpointd.langgraph import RemoteStore
from tests.support.pages import ROOT

VECTORS = json.loads((ROOT / "tests/vectors/texts.json").read_text())


def test_the_texts_at_each_path_are_those_of_the_shared_vectors(address, root):
    embedded, whole = [], VECTORS["whole"]

    def embed(texts):
        embedded.extend(texts)
        return [[1]] * len(texts)

    with RemoteStore(address, index={"dims": 1, "embed": embed}) as store:

        def texts_at(path, value):
            embedded.clear()
            store.put(root, "k", value, [path])
            return sorted(embedded)

        expected = {path: sorted(texts) for path, texts in VECTORS["texts"].items()}
        assert {path: texts_at(path, VECTORS["value"]) for path in expected} == expected
        assert [texts_at(path, whole["value"]) for path in whole["paths"]] == [[whole["text"]]] * 2


def test_javascript_reads_what_python_wrote_and_writes_it_back_with_the_same_vectors(address, root):
    def embed(texts):
        return [list(hashlib.sha256(text.encode()).digest()) for text in texts]

    def vectors_in(namespace):
        items = iterate(memory.list_items(store._session.connection, namespace))
        return {item.key: sorted(tuple(one.values) for one in item.embeddings) for item in items}

    theirs, ours = (*root, "from js"), (*root, "user:7 😀")
    with RemoteStore(address, index={"dims": 32, "embed": embed, "fields": ["$", "*", "*[*]"]}) as store:
        store.put(ours, "clé", VECTORS["value"] | {"numbers": VECTORS["value"]["numbers"][:10]})
        store.put(ours, "__proto__", {"__proto__": {"text": "tea"}})
        written, vectors = store.search(root, query="tea"), vectors_in(ours)
        command = ["node", ROOT / "client/typescript/test/rememberer.mjs", address, *root]
        seen = json.loads(subprocess.check_output(command, timeout=120))
        assert seen["namespaces"] == [list(ours)] and len(written) == 2
        for read, item in zip(seen["found"], written, strict=True):
            assert (read["key"], read["value"], read["revision"]) == (item.key, item.value, item.revision)
            assert read["score"] == pytest.approx(item.score)
            assert abs(datetime.fromisoformat(read["createdAt"]) - item.created_at) < timedelta(milliseconds=1)
            assert store.get(theirs, item.key).value == item.value
        assert store.list_namespaces(prefix=root) == [theirs]
        assert vectors_in(theirs) == vectors
