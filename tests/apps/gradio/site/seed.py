"""The demos have no stored data."""
