"""BIDS discovery, readers and writers."""
