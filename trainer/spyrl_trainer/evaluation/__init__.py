"""Measures of what a policy writes. None of them is ever a reward."""
