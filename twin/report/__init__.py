"""The report: one HTML file, made from a result alone, that needs no network."""
