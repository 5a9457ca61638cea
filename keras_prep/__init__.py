"""Keras layers that are exact under padding, and a loader for Deeplearning4j models."""
