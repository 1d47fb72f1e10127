"""The settings file, and the flags that override it."""

import os
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import SplitResult, urlsplit

import msgspec
from msgspec import Meta

from aircast.errors import InputError
from aircast.records import name_fault

PORTS = {"mqtt": 1883, "mqtts": 8883}


def _default_state_dir() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "aircast")


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Described in config/aircast.toml."""

    broker: str = "mqtt://127.0.0.1:1883"
    username: str | None = None
    password: str | None = None
    password_file: Path | None = None
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    prefix: str = "aircast"
    instance: str | None = None
    state_dir: Path = msgspec.field(default_factory=_default_state_dir)
    http: str = "127.0.0.1:9617"
    model: list[Path] = []
    runtime: Literal["auto", "tensorrt", "cuda", "cpu"] = "auto"
    stations: Path | None = None
    clock: Literal["wall", "feed"] = "wall"
    max_stations: Annotated[int, Meta(ge=0, le=1_000_000)] = 30_000
    idle_station_days: Annotated[int, Meta(ge=1)] = 30
    deadline_minutes: Annotated[float, Meta(ge=0, lt=60)] = 20
    silence_hours: Annotated[int, Meta(ge=0, le=14 * 24 - 1)] = 48
    keep_forecast_days: Annotated[int, Meta(ge=1)] = 7

    def __post_init__(self) -> None:
        broker = _split("broker", self.broker, "mqtt://HOST:PORT or mqtts://HOST:PORT")
        if broker.scheme not in PORTS:
            raise ValueError("`broker` must start with mqtt:// or mqtts://")
        if broker.username is not None:
            raise ValueError("`broker` must not hold credentials: set `username` and `password_file`")
        if _split("http", f"//{self.http}", "HOST:PORT").port is None:
            raise ValueError("`http` must be HOST:PORT")
        for key, levels in (("prefix", self.prefix.split("/")), ("instance", [self.instance or "-"])):
            if fault := next(filter(None, map(name_fault, levels)), None):
                raise ValueError(f"`{key}` has a level that {fault}")
        if broker.scheme == "mqtt" and (self.ca_file or self.cert_file):
            raise ValueError("`ca_file` and `cert_file` need a `broker` that starts with mqtts://")
        if self.key_file and not self.cert_file:
            raise ValueError("`key_file` needs `cert_file`")
        if (self.password or self.password_file) and not self.username:
            raise ValueError("`password` and `password_file` need `username`")
        if self.password and self.password_file:
            raise ValueError("set `password` or `password_file`, not both")

    def __repr__(self) -> str:
        return f"Settings(broker={self.broker!r}, ...)"  # never the password

    @property
    def broker_address(self) -> tuple[str, int]:
        url = urlsplit(self.broker)
        return str(url.hostname), url.port or PORTS[url.scheme]

    @property
    def http_address(self) -> tuple[str, int]:
        url = urlsplit(f"//{self.http}")
        return str(url.hostname), url.port or 0


def _split(key: str, text: str, form: str) -> SplitResult:
    try:
        url = urlsplit(text)
        if url.hostname and url.path in ("", "/") and url.port != 0:
            return url
    except ValueError:
        pass
    raise ValueError(f"`{key}` must be {form}")


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """The file's settings under the flags that were given. Paths in the file are relative to the file."""
    given = {key: value for key, value in flags.items() if value not in (None, [], ())}
    written = _read(config) if config else {}
    folder = config.parent if config else Path()

    def path(_: type, value: Any) -> Path:
        if isinstance(value, Path):
            return value
        if not isinstance(value, str) or not value:
            raise TypeError("Expected a path")
        return folder / Path(value).expanduser()

    try:
        return msgspec.convert(written | given, Settings, dec_hook=path)
    except msgspec.ValidationError as error:
        raise InputError(f"{config or 'settings'}: {_explain(str(error))}") from None


def _read(config: Path) -> dict[str, Any]:
    try:
        written = msgspec.toml.decode(config.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{config}: is not UTF-8 text; save it as UTF-8") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{config}: is not valid TOML: {error}") from None
    if isinstance(written.get("model"), str):
        written["model"] = [written["model"]]
    return written


def _explain(complaint: str) -> str:
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", complaint):
        close = get_close_matches(unknown[1].lower(), Settings.__struct_fields__, 1)
        return f"unknown setting `{unknown[1]}`" + (f"; did you mean `{close[0]}`?" if close else "")
    reason, _, key = complaint.partition(" - at `$.")
    return f"`{key}: {reason}" if key else reason
