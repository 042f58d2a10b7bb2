"""The rule for one JSON value, whatever its kind."""
