"""Has the teacher label examples in bulk."""
