"""Figures from plain arrays. Matplotlib loads only when one is drawn."""
