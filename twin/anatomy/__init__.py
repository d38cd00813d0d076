"""From a mesh to a heart: its surfaces, coordinates, segments and fibres."""
