"""The rule for one JSON value, whatever its kind."""

from enforcer.schema.nodes.node import Style as Style  # where a pickled JsonSchema may look for it
