"""Fitting the twin to clinical ECGs."""
