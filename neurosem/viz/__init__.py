"""Flatmaps, the viewer, plots and reports."""
