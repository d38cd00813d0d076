"""Labels the ventricles in cine MRI. MODEL_CARD.md says what the shipped weights learned from, and on what terms."""

from twin_models.segmenter.inference import SHIPPED_WEIGHTS, Segmenter

__all__ = ["SHIPPED_WEIGHTS", "Segmenter"]
