"""The 12-lead ECG: its leads and measures, the same for simulated and clinical beats."""
