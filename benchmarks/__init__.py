"""Side-by-side timings of keras_prep and its alternatives. Run `python -m benchmarks`."""
