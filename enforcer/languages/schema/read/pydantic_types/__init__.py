"""From a pydantic type to a JSON Schema that agrees with its validator, and from an output to an instance."""
