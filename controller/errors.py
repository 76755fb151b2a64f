"""Refusals. Each has its HTTP status, and a text that is a sentence for a person."""


class RefusalError(Exception):
    status = 400


class UnauthorizedError(RefusalError):
    status = 401


class ForbiddenError(RefusalError):
    status = 403


class NotFoundError(RefusalError):
    status = 404


class ConflictError(RefusalError):
    status = 409


class LeaseLostError(RefusalError):
    status = 410

    def __init__(self, message: str = "This attempt has ended.") -> None:
        super().__init__(message)


class TooLargeError(RefusalError):
    status = 413


class InvalidError(RefusalError):
    status = 422


class SetUpError(Exception):
    """The controller cannot start with these settings."""
