"""From subschemas to shapes."""
