"""Searches for a better prompt. Nothing here sees the test split.

A strategy proposes candidates, mostly through the teacher. Only validation changes the best prompt.
"""
