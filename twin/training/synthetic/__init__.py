"""Synthetic patients: beating hearts whose scar and material motion are known, and scans of them."""

from twin.training.synthetic.patients import FIRST_TEST_SEED, Kind, SyntheticPatient, draw_patient

__all__ = ["FIRST_TEST_SEED", "Kind", "SyntheticPatient", "draw_patient"]
