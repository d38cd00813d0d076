"""Heart shapes. Needs NumPy only."""
