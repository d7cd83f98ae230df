"""The exceptions that reach users as a message instead of a traceback."""


class UserError(Exception):
    """Something the user can put right. The message names the file or key, and the cure."""


class MissingDataError(UserError):
    """Files of a dataset are not there, so records that were prepared earlier may stand in."""
