"""General parts that constraints are put together from: sequences, choices, markers and free text."""
