"""Graphs and fields as JSON, for the results that hold them."""

from typing import Any

import numpy as np

from mrfisher.graphs import Graph, Lattice, Sites
from mrfisher.models.factors import Factors
from mrfisher.models.field import Field
from mrfisher.runtime.records import as_name, packed, plain, unpacked


def sites_record(graph: Sites) -> dict[str, Any]:
    if isinstance(graph, Lattice):
        return {
            "shape": list(graph.shape),
            "periodic": list(graph.periodic),
            "offsets": np.asarray(graph.steps).tolist(),
            "mask": packed(graph.mask),
        }
    assert isinstance(graph, Graph)
    return {
        "nodes": graph.size if isinstance(graph.nodes, range) else plain(graph.nodes),
        "edges": packed(graph.edges),
        "weights": packed(graph.uneven_weights),
    }


def sites_from(record: dict[str, Any]) -> Any:
    if "shape" in record:
        mask = unpacked(record["mask"])
        return Lattice(record["shape"], record["periodic"], offsets=record["offsets"], mask=mask)
    nodes = record["nodes"]
    numbered = Graph(unpacked(record["edges"]), nodes if isinstance(nodes, int) else len(nodes))
    names = numbered.nodes if isinstance(nodes, int) else as_name(nodes)
    return Graph.from_numbers(numbered.edges, names, unpacked(record["weights"]))


def field_record(field: Field) -> dict[str, Any]:
    return {
        "graph": sites_record(field.graph),
        "state_names": plain(field.state_names),
        "factors": {name: packed(array) for name, array in field.factors._asdict().items()},
        **{name: packed(getattr(field, name)) for name in ("unary", "pairs", "couplings")},
    }


def field_from(record: dict[str, Any]) -> Field:
    """The arrays are checked, because kernels will follow their indices without looking."""
    graph, unary = sites_from(record["graph"]), unpacked(record["unary"])
    pairs, couplings = unpacked(record["pairs"]), unpacked(record["couplings"])
    factors = Factors(**{name: unpacked(own) for name, own in record["factors"].items()})
    names = as_name(record["state_names"])
    field = Field(graph, unary.shape[1], unary, pairs, couplings, factors, names)
    spans = factors.stride * (field.sizes[factors.site] - 1)
    last_cells = factors.table_at + np.bincount(factors.owner, spans, factors.size)
    indices = np.concatenate([pairs.ravel(), factors.site, factors.stride, factors.table_at])
    if (
        (len(unary), len(field.sizes), *pairs.shape) != (graph.size, graph.size, len(couplings), 2)
        or field.sizes.max() > field.states
        or (indices < 0).any()
        or (pairs >= graph.size).any()
        or (last_cells >= len(factors.tables)).any()
    ):
        raise LookupError("The field's arrays do not fit together.")
    return field
