"""GeoMo-Net (Lyu et al., arXiv 2606.01808): scar from the shape and motion of the LV's endocardium.

MODEL_CARD.md says what the shipped weights learned from. `arrays` needs NumPy only; `ensemble` predicts, and
`training` trains.
"""
