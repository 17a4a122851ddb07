"""Metrics, intervals and the calibration of the stop rule."""
