"""What every host needs around the engine. It imports no host."""

from enforcer.hosting.answer import Answer
from enforcer.hosting.batch import Batch
from enforcer.hosting.fields import read_constraint
from enforcer.hosting.follower import Follower

__all__ = ["Answer", "Batch", "Follower", "read_constraint"]
