"""The page, the read-only API, /metrics and /healthz, served beside the main loop."""

from aircast.daemon.web.routes import serve

__all__ = ["serve"]
