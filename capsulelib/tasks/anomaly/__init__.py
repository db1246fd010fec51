"""Anomaly detection: the paper's ensemble, our detectors, and a triage model for the chip."""
