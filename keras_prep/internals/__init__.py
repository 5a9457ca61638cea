"""Every workaround that leans on the internals of Keras or of a backend.

`tests/test_internals.py` has a test for each, which fails when those internals change.
"""
