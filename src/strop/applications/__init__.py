"""Running an application in a patched copy of its repository, and finding its prompts."""
