"""The commands, composed from the layers below."""
