"""Losses and metrics that count real steps only."""
