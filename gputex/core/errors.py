"""Our own exceptions. Bad values raise ``ValueError``.

A message names a keyword in backticks, as in `tile=`, which the command turns into its flag.
"""


class DeviceError(RuntimeError):
    """A GPU was asked for and cannot be used. The message says why, and how to get it.

    Examples
    --------
    >>> try:
    ...     values = gputex.features(np.zeros((8, 8)), device="cuda:99")
    ... except gputex.DeviceError:
    ...     values = gputex.features(np.zeros((8, 8)), device="cpu")
    """


class UnusableError(ValueError):
    """A reason of our own, raised where the file's name is not known."""


class ReportWarning(UserWarning):
    """Some files of a run failed or were passed over, or its results need a second look."""
