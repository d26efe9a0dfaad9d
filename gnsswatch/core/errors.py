"""The errors that a user can act on. Each message is one line that names the cause."""


class InputError(ValueError):
    """A file, flag or setting cannot be used as given."""


class ToolError(RuntimeError):
    """Another program that gnsswatch ran did not do its job."""
