"""What the user wrote: immutable descriptions of the allowed output, which need no vocabulary."""
