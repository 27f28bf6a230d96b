"""Users' arrays, tables, images and formulas, checked once for every verb."""
