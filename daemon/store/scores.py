"""Tables."""

SCHEMA: tuple[str, ...] = ()
