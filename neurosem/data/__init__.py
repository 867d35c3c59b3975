"""The values that neurosem passes around, without any file handling."""
