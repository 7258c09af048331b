"""Fitting a forecaster to a record."""
