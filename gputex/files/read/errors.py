"""Why a file cannot be used."""

from gputex.core.errors import UnusableError

_MEDICAL_PACKAGES = ("nibabel", "nrrd", "pydicom")


class ImageError(ValueError):
    """A file cannot be used. The message names the file and gives the reason."""

    def __init__(self, path: str, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


class ChoiceError(ImageError):
    """A file is sound, but lacks the channel, level or pixel size that was asked for."""


class errors_of:
    """Turn whatever a decoder raises, and they raise anything, into this file's ``ImageError``."""

    def __init__(self, path: str) -> None:
        self.path = path

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if not isinstance(error, Exception) or isinstance(error, ImageError):
            return
        if isinstance(error, UnusableError):
            reason = str(error)
        elif isinstance(error, ModuleNotFoundError) and error.name in _MEDICAL_PACKAGES:
            reason = (
                "is a medical image, which needs the extra medical: in a clone, "
                'pip install ".[medical]".'
            )
        elif isinstance(error, ModuleNotFoundError):
            reason = f"needs the package {error.name}, which is not installed."
        elif isinstance(error, MemoryError):
            reason = "there is not enough memory to decode it."
        elif isinstance(error, OSError) and error.strerror:
            reason = f"cannot be read ({error.strerror})."
        else:
            reason = f"is truncated, corrupt or unsupported ({str(error) or type(error).__name__})."
        raise ImageError(self.path, reason) from error
