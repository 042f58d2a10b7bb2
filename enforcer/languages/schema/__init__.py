"""JSON Schema: read (`document`), reduced to shapes (`algebra`), and written as JSON (`nodes`)."""
