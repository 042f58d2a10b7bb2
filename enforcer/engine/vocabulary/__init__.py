"""Each token's exact bytes, and the tries built from them."""
