"""Keras classes that only loaded networks need.

DL4J's rules for masks are not Keras's, so a loaded network carries each mask as a tensor of its
own, of ones and zeros, with shape (batch, time, 1). The docstrings here call that a step mask.
"""
