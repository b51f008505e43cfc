"""Vectors, their versions and labels, and the catalogue of base models."""
