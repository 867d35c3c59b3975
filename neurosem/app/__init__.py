"""Configuration, the BIDS workflow, the demo and the command line."""
