"""Forecasters: the baselines, the networks in their weather wrapping, and model files."""
