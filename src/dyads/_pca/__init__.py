"""Principal component analysis and its rotations."""
