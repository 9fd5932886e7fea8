"""An application in any language, run by `--command` or `--serve` in a patched copy."""
