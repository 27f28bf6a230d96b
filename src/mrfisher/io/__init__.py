"""Reading and writing users' files."""

from mrfisher.io.edge_lists import read_graph
from mrfisher.io.masks import read_mask

__all__ = ["read_graph", "read_mask"]
