"""Printing text that comes from a user's file."""


def printable(text: str) -> str:
    """Spell out control characters, so that the text cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def cause_of(error: Exception) -> str:
    """The line of an error that gives its cause, without Keras's framing."""
    lines = str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").splitlines()
    causes = (line for line in lines if line.strip() and "Exception encountered" not in line)
    return f"{type(error).__name__}: {next(causes, '').strip()}"
