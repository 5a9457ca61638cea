"""Printing text that comes from a user's file."""


def printable(text: str) -> str:
    """Spell out control characters, so that the text cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
