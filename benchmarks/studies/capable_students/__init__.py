"""`auto` against GEPA, a coding agent and all examples in the prompt, with a frontier student."""
