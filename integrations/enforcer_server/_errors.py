"""Failures, in the shape that OpenAI's clients read."""

import logging

import enforcer
from enforcer_server._replies import Failure

_LOG = logging.getLogger("uvicorn.error")


class ApiError(Exception):
    def __init__(self, message: str, *, status: int = 400, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        """Turn any error into what the client is told. The server's own faults go to the log instead."""
        if isinstance(error, ApiError):
            return error
        if isinstance(error, enforcer.ConstraintError):
            return cls(str(error), code="constraint_error")
        _LOG.error("A request failed", exc_info=error)
        return cls(f"the server failed with {type(error).__name__}; its log has the details", status=500)

    def body(self) -> Failure:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        if self.status == 429:
            kind = "rate_limit_error"
        # A message may quote a lone surrogate, which no response can carry.
        message = str(self).encode(errors="backslashreplace").decode()
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}
