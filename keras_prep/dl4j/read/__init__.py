"""Stage one: the zip archive and the binary entries in it."""
