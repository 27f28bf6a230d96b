"""Reading and writing users' files: one path for each of tables, rasters, graphs and models."""
