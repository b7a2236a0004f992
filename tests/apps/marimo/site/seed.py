"""The notebook has no stored data."""
