"""Preparing data sets for the networks, training them and scoring them."""
