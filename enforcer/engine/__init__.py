"""Masks and moves over exact token bytes. It knows no JSON Schema and no host."""

from enforcer.engine.builds import use_build

use_build()
