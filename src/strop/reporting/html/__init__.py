"""The templates of the HTML report, and the data that they render."""
