"""The text that the terminal, the HTML report and the Markdown summary share."""
