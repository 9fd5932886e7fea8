"""Models that grade outputs, and their rubrics."""
