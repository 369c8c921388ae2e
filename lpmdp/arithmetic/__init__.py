"""Exact numbers, enclosures and exact linear algebra."""
