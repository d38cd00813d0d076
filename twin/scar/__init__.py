"""Scar: which cells are core and which are border zone."""
