"""Labelled sets: checks, splits and fingerprints."""
