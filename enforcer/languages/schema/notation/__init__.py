"""Values in a notation other than JSON. The nodes and rules for JSON say which values there are; these spell them."""
