"""Reading and writing users' files."""

from mrfisher.io.edge_lists import read_graph
from mrfisher.io.masks import read_mask
from mrfisher.io.tables import read_table

__all__ = ["read_graph", "read_mask", "read_table"]
