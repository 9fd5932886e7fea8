"""Finds slices: subsets of the examples on which a prompt has a high error rate.

Extractors compute features of each trace, and a teacher can name more. A selector finds slices from
those features. The errors and successes of each significant slice become evidence for the teacher.
"""
