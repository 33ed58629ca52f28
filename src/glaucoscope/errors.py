"""What can go wrong, with messages written for the user."""


class GlaucoscopeError(Exception):
    """The base of every error that glaucoscope raises on purpose."""


class UsageError(GlaucoscopeError):
    """The request cannot be carried out as given."""


class TableError(UsageError):
    """A manifest or another table is unreadable or ambiguous."""


class NoHeaderError(TableError):
    """A file has no header row with the column that was looked for."""


class BundleError(GlaucoscopeError):
    """A model folder is missing, damaged or too new."""


class ReadError(GlaucoscopeError):
    """One photograph could not be read. `code` becomes the record's `reason_code`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.sha256: str | None = None  # of the content, where it could be read
