"""Encoding models: the estimator, its evaluation, comparisons and the group level."""
