"""Evidence about a trained artifact: what it kept and what it leaks."""
