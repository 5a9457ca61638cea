"""What `MaskZero` and `wrap` do, joining the analysis to the ways to run a model."""
