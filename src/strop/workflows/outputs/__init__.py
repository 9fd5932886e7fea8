"""The results and files that commands produce."""
