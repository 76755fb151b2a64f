"""Refusals. Each has its HTTP status, and a text that is a sentence for a person."""


class RequestError(Exception):
    status = 400


class UnauthorizedError(RequestError):
    status = 401


class ForbiddenError(RequestError):
    status = 403


class NotFoundError(RequestError):
    status = 404


class ConflictError(RequestError):
    status = 409


class LeaseLostError(RequestError):
    status = 410

    def __init__(self, message: str = "This attempt has ended.") -> None:
        super().__init__(message)


class TooLargeError(RequestError):
    status = 413


class InvalidError(RequestError):
    status = 422


class FatalError(Exception):
    """The controller cannot start with these settings."""
