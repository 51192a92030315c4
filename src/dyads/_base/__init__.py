"""Errors, certificates, results, labels and progress: what every problem shares."""
