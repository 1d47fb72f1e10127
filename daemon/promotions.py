"""Retrained bundles that serve in place of a configured one. They live in the state folder."""

import json

from aircast.daemon.store.database import Database
from aircast.models.bundle import Bundle

FOLDER = "bundles"


def promoted(db: Database, configured: Bundle) -> list[str]:
    """Names of folders in FOLDER, oldest first. The last serves."""
    return list(json.loads(db.recall(_key(configured)) or "[]"))


def set_promoted(db: Database, configured: Bundle, names: list[str]) -> None:
    db.remember(_key(configured), json.dumps(names))


def serving(db: Database, configured: Bundle) -> Bundle:
    names = promoted(db, configured)
    return Bundle.load(db.path.parent / FOLDER / names[-1]) if names else configured


def _key(configured: Bundle) -> str:
    """A promotion lapses when the user configures another bundle, but not when an upgrade brings a new starter."""
    return f"promoted:{configured.target}:{'starter' if configured.starter else configured.name}"
