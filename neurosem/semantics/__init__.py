"""Tests of a word space against human judgements (thesis chapter 5)."""
