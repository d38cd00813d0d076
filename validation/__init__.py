"""Studies against outside references, and benchmarks. Run each as `python -m validation.NAME`."""
