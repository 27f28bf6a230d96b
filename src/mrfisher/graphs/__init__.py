"""Where the sites are and which of them are neighbours."""

from mrfisher.graphs.graph import Graph
from mrfisher.graphs.lattice import Lattice
from mrfisher.graphs.sites import Sites

__all__ = ["Graph", "Lattice", "Sites"]
