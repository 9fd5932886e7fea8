"""What carries over between runs: the user's notes, an earlier run's work, and the list of runs."""
