"""The keys by which a schema, or a tool around one, is recognised in a larger document."""

SCHEMA_KEYWORDS = frozenset({"$ref", "properties", "required", "items", "enum", "const", "allOf", "anyOf", "oneOf"})
ARGUMENT_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")
