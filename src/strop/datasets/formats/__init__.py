"""The formats of data, one in each file."""
