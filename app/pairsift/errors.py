"""Exceptions for invalid input or state. Each message is one line that gives the cause and the next step."""


class UserError(Exception):
    """Shown to the user without a traceback: exit status 1, or HTTP 400."""


class NotFoundError(UserError):
    """The named dataset, row or export does not exist: HTTP 404."""


class ConflictError(UserError):
    """The request conflicts with the current state: HTTP 409."""


class NoticeWarning(UserWarning):
    """The Python API's warning about a result that may be unexpected, such as a filter term that matches nothing."""
