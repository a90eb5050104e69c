"""The nodes and edges that a graph declares."""

from collections.abc import Iterator
from typing import Any

from langgraph.constants import END, START
from langgraph.pregel import Pregel

from checkpointd._errors import InvalidArgumentError
from checkpointd._v1 import checkpointd_pb2 as pb
from checkpointd.langgraph import _internals as internals


class Descriptions:
    """One saver can serve several graphs. They are told apart by the names of their nodes."""

    def __init__(self) -> None:
        self._by_nodes: dict[frozenset[str], pb.Graph] = {}

    def add(self, graph: object) -> None:
        if not isinstance(graph, Pregel):
            raise InvalidArgumentError(f"describe takes a compiled graph, not {type(graph).__name__}")
        self._by_nodes[frozenset(graph.nodes)] = _describe(graph, "")

    def of_caller(self) -> pb.Graph | None:
        """Gives that of the graph which is calling the saver."""
        if not self._by_nodes:
            return None
        return self._by_nodes.get(frozenset(internals.graph_nodes() or ()))


def _describe(graph: Any, prefix: str) -> pb.Graph:
    names = dict.fromkeys([START, *graph.nodes, END])
    edges = sorted(set(_edges(graph.builder))) if hasattr(graph, "builder") else []
    described = pb.Graph(
        nodes=[prefix + name for name in names],
        edges=[pb.Edge(source=prefix + a, target=prefix + b, conditional=conditional) for a, b, conditional in edges],
    )
    for name, node in graph.nodes.items():
        for inner in node.subgraphs[:1]:
            if isinstance(inner, Pregel):
                described.MergeFrom(_describe(inner, f"{prefix}{name}|"))
    return described


def _edges(builder: Any) -> Iterator[tuple[str, str, bool]]:
    """A conditional edge that names no targets is left out. `get_graph` would draw it as one to the end."""
    yield from ((source, target, False) for source, target in builder.edges)
    yield from ((source, target, False) for sources, target in builder.waiting_edges for source in sources)
    for source, branches in builder.branches.items():
        yield from ((source, target, True) for one in branches.values() for target in (one.ends or {}).values())
    for source, node in builder.nodes.items():
        yield from ((source, target, True) for target in node.ends or ())
