"""Engines that do not sample: closed forms, elimination and corner transfer."""
