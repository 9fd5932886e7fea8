"""What every layer shares: errors, limits, events, options and small helpers."""
