"""Random operations give what a simple model gives, and what LangGraph's own stores give where they agree."""

import asyncio
import random
import uuid
from collections import Counter
from contextlib import ExitStack

import pytest
from langgraph.store.base import PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.postgres import PostgresStore
from langgraph.store.sqlite import SqliteStore

from checkpointd.langgraph import RemoteStore
from tests.memory.model import INDEX, Model, plain, random_op
from tests.saver.graphs import every_store
from tests.support.databases import ask_postgres, with_option
from tests.support.stores import only


@every_store
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 8))])
def test_batches_run_in_order_as_in_the_model(address, root, seed):
    chance, model = random.Random(seed), Model()
    with RemoteStore(address, index=INDEX) as store:
        for number in range(70):
            ops = [random_op(chance, root) for _ in range(chance.choice([1, 1, 3, 12]))]
            results = asyncio.run(store.abatch(ops)) if number % 2 else store.batch(ops)
            for op, result in zip(ops, results, strict=True):
                assert plain(result) == model.run(op), op
        doomed = [place for place in model.items if place[0][:2] == (*root, "a")]
        assert store.delete_namespace((*root, "a")) == len(doomed) > 0
        assert store.delete_namespace(root) == len(model.items) - len(doomed) > 0
        assert store.list_namespaces(prefix=root) == store.search(root) == []


@only("postgres")
def test_where_langgraphs_stores_agree_with_each_other_ours_agrees_too(store, root, database_of, tmp_path):
    schema, url = f"stock{uuid.uuid4().hex[:8]}", database_of("postgres").url
    ask_postgres(url, f"CREATE SCHEMA {schema}")
    with ExitStack() as stack:
        stock = [
            stack.enter_context(SqliteStore.from_conn_string(":memory:")),
            stack.enter_context(PostgresStore.from_conn_string(with_option(url, f"options=-csearch_path%3D{schema}"))),
        ]
        for one in stock:
            one.setup()
        stock.append(InMemoryStore())
        chance, agreed = random.Random(0), Counter()
        for _ in range(900):
            op = random_op(chance, root)
            if isinstance(op, SearchOp):  # They never agree on the order, and these have no index.
                op = op._replace(query=None, limit=1000, offset=0)
            ours, *theirs = (outcome(one, op) for one in (store, *stock))
            if theirs[0] != "error" and theirs.count(theirs[0]) == 3 and not differs_on_purpose(op):
                assert ours == theirs[0], op
                agreed[type(op).__name__] += bool(ours) or isinstance(op, PutOp)
    assert len(agreed) == 4 and min(agreed.values()) >= 10, agreed


def outcome(store, op):
    try:
        result = plain(store.batch([op])[0])
    except Exception:
        return "error"
    return sorted(result, key=lambda one: one[:2]) if isinstance(op, SearchOp) else result


def differs_on_purpose(op):
    """None of the three knows dotted keys, so they can agree that nothing matches."""
    return isinstance(op, SearchOp) and "in.n" in (op.filter or ())
