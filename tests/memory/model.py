"""Long-term memory as its page describes it, and random operations on it."""

import hashlib
import math
import operator

from langgraph.store.base import GetOp, ListNamespacesOp, MatchCondition, PutOp, SearchOp

LABELS = ["a", "ab", "A", "é", "b c"]
SCALARS = [0, 1, 1.0, 2, 10, -3.5, True, False, None, "1", "10", "9", "é", ""]
ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def embed(texts):
    return [[byte - 128.0 for byte in hashlib.sha256(text.encode()).digest()[:8]] for text in texts]


INDEX = {"dims": 8, "embed": embed, "fields": ["texts[*]"]}


def cosine(left, right):
    return sum(map(operator.mul, left, right)) / math.hypot(*left) / math.hypot(*right)


def same(left, right):
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return left == right and isinstance(left, bool) == isinstance(right, bool)


def meets(value, condition):
    if not isinstance(condition, dict):
        return same(value, condition)
    (name, operand), *_ = condition.items()
    if name in ORDERS:
        kinds = {{float: int}.get(type(one), type(one)) for one in (value, operand)}
        return kinds in ({int}, {str}) and ORDERS[name](value, operand)
    if name in ("$eq", "$ne", "$in", "$nin"):
        found = any(same(value, one) for one in (operand if name in ("$in", "$nin") else [operand]))
        return found == (name in ("$eq", "$in"))
    head, _, rest = name.partition(".")
    return isinstance(value, dict) and head in value and meets(value[head], {rest: operand} if rest else operand)


class Model:
    def __init__(self):
        self.items = {}
        """The oldest write comes first."""

    def run(self, op):
        if isinstance(op, PutOp):
            self.items.pop((op.namespace, op.key), None)
            if op.value is not None:
                self.items[op.namespace, op.key] = op.value, [] if op.index is False else embed(op.value["texts"])
            return None
        if isinstance(op, GetOp):
            found = self.items.get((op.namespace, op.key))
            return found and (op.namespace, op.key, found[0])
        return (self.search(op) if isinstance(op, SearchOp) else self.namespaces(op))[op.offset :][: op.limit]

    def search(self, op):
        found = [
            (place, value, vectors)
            for place, (value, vectors) in reversed(self.items.items())
            if place[0][: len(op.namespace_prefix)] == op.namespace_prefix
            and all(meets(value, {key: condition}) for key, condition in (op.filter or {}).items())
        ]
        if op.query:
            (query,) = embed([op.query])
            found = sorted((one for one in found if one[2]), key=lambda one: -max(cosine(query, v) for v in one[2]))
        return [(*place, value) for place, value, _ in found]

    def namespaces(self, op):
        def fits(namespace, condition):
            step = 1 if condition.match_type == "prefix" else -1
            pairs = zip(condition.path[::step], namespace[::step], strict=False)
            return len(namespace) >= len(condition.path) and all(one in ("*", label) for one, label in pairs)

        found = (namespace for namespace, _ in self.items if all(fits(namespace, one) for one in op.match_conditions))
        return sorted({namespace[: op.max_depth] for namespace in found})


def plain(result):
    """A store's result in the model's form."""
    if isinstance(result, list):
        return list(map(plain, result))
    return (result.namespace, result.key, result.value) if hasattr(result, "key") else result


def random_op(chance, root):
    def labels(least, choices=LABELS):
        return tuple(chance.choices(choices[:3] if chance.random() < 0.7 else choices, k=chance.randint(least, 2)))

    def condition():
        name = chance.choice(["", "", "$eq", "$ne", "$in", "$nin", *ORDERS])
        operand = chance.sample(SCALARS, 4) if name in ("$in", "$nin") else chance.choice(SCALARS)
        return {name: operand} if name else operand

    kind, key = chance.choices(["put", "delete", "get", "search", "list"], [8, 2, 2, 6, 2])[0], chance.choice("xyz")
    page = {"limit": chance.choice([1, 3, 100, 100]), "offset": chance.choice([0, 0, 0, 2, 7])}
    if kind == "put":
        fields = {"n": chance.choice(SCALARS), "in": {"n": chance.choice(SCALARS)}, "list": [chance.choice(SCALARS)]}
        value = {name: one for name, one in fields.items() if chance.random() < 0.8}
        value["texts"] = [f"text {chance.randrange(40)}" for _ in range(chance.randint(0, 2))]
        return PutOp(root + labels(0), key, value, False if chance.random() < 0.15 else None)
    if kind in ("delete", "get"):
        return PutOp(root + labels(0), key, None) if kind == "delete" else GetOp(root + labels(0), key)
    if kind == "search":
        filters = [None, None, {"n": condition()}, {"in.n": condition()}, {"in": {"n": condition()}, "n": condition()}]
        wanted = chance.choice([*filters, {"list": [chance.choice(SCALARS)]}])
        return SearchOp(
            root + labels(0)[:1], wanted, query=chance.choice([None, None, f"text {chance.random()}"]), **page
        )
    conditions = [MatchCondition("prefix", root + labels(0, ["*", *LABELS])[:1])]
    conditions += [MatchCondition("suffix", labels(1, ["*", *LABELS]))] * (chance.random() < 0.4)
    return ListNamespacesOp(tuple(conditions), chance.choice([None, None, 1, 2]), **page)
