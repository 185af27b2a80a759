"""lance-context's names for errors, so that its users' `except` clauses keep working."""

from .._errors import Error, ExistsError, InvalidError, StorageError

ContextStoreError = Error
AlreadyExistsError = ExistsError
InvalidRequestError = InvalidError
InternalError = StorageError


class CompactionInProgressError(Error):
    """Never raised, since a compaction holds no other call up."""
