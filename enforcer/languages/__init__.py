"""From what a user wrote, a schema, a grammar or a chat template, to rules."""
