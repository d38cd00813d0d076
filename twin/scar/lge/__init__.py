"""Scar from late gadolinium enhancement: read, registered to the heart, and projected onto its endocardium."""

from twin.scar.lge.measuring import measure_lge

__all__ = ["measure_lge"]
