"""Has the teacher write inputs for a prompt."""
