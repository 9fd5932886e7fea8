"""Split sizes, cost estimates, and the use of held-out examples."""
