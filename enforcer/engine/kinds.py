"""The kinds of JSON value. They are bits, so that a set of them is an integer."""

NULL, BOOLEAN, NUMBER, STRING, ARRAY, OBJECT = KINDS = (1, 2, 4, 8, 16, 32)
ALL_KINDS = 63
CONTAINERS = ARRAY | OBJECT
BARE = NULL | BOOLEAN | NUMBER  # those with no byte of their own to open them
