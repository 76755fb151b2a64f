"""The API's error responses."""

from dataclasses import dataclass
from typing import Any, Literal

from deskfleet.errors import DeskfleetError

_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}


@dataclass(eq=False)
class ApiError(DeskfleetError):
    """An error response. A policy may raise one, and nothing is billed."""

    status: int
    message: str
    code: str | None = None
    retry_after: float | None = None

    def __str__(self) -> str:
        return self.message

    def body(self, request_id: str) -> dict[str, Any]:
        error: dict[str, Any] = {
            "type": _TYPES.get(self.status, "api_error"),
            "message": self.message,
        }
        if self.code:
            error["details"] = {"error_code": self.code}
        return {"type": "error", "error": error, "request_id": request_id}


def require(condition: object, message: str) -> None:
    if not condition:
        raise ApiError(400, message)


AccountProblemName = Literal[
    "bad_key", "forbidden", "billing", "no_credit", "own_spend_limit", "spend_cap", "contract_cap"
]

_PROBLEMS: dict[AccountProblemName, tuple[int, str, str | None]] = {
    "bad_key": (401, "The API key is invalid.", None),
    "forbidden": (403, "This API key may not use this resource.", None),
    "billing": (402, "There is a problem with this account's payment details.", None),
    "no_credit": (400, "Your credit balance is too low to access the Anthropic API.", None),
    "own_spend_limit": (400, "You have reached your specified API usage limits.", None),
    "spend_cap": (429, "The monthly spend cap is reached.", "enforced_spend_limit_reached"),
    "contract_cap": (429, "The contract's spend limit is reached.", "contract_spend_limit_reached"),
}


def account_error(problem: AccountProblemName) -> ApiError:
    return ApiError(*_PROBLEMS[problem])
