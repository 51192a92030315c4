"""Small dense linear algebra that several problems share."""
