"""The ways to run a wrapped model, given what the analysis has found."""
