"""The errors that are reported to users."""


class PoseclockError(Exception):
    """An error that the user can correct. The message is one line, and names the cause."""


class SourceError(PoseclockError):
    """One input cannot be read. Other inputs are not affected."""

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(source, cause)
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


class MissingExtraError(PoseclockError):
    """A feature requires packages that the default install omits."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f'{feature} needs the {extra} extra. In a clone of poseclock, run: pip install ".[{extra}]"')


def get_first_line(error: Exception) -> str:
    """Return at most 200 characters of the first line of `error`. A library's message can be very long."""
    return str(error).strip().partition("\n")[0][:200]


def escape_unprintable(text: str) -> str:
    """Escape line breaks and control characters, so that `text` is one line that a terminal does not interpret."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
