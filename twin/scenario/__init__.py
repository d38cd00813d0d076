"""Scenario files: their schema, and how they expand into cases."""
