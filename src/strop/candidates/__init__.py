"""An immutable prompt, the edits that make a new one, and the guards on them."""
