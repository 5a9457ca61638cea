"""Tensors that know their padding: what flows through a model inside `MaskZero`."""
