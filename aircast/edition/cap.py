"""This module writes an edition's warnings in the Common Alerting Protocol 1.2, with an Atom feed that lists them.

Each place and pollutant has one chain of messages: an Alert, an Update whenever the warning changes, and a Cancel if
it ends early. A message that still says the right thing stays as it was, so that nobody is alerted twice.
"""

import hashlib
import math
import re
from collections.abc import Sequence
from typing import Literal
from xml.etree import ElementTree

import msgspec
from msgspec import Struct

from aircast.core.times import stamp
from aircast.edition import sentences
from aircast.edition.content import Edition, PublicWarning
from aircast.edition.wording import Wording
from aircast.io.areas import Outlines
from aircast.settings import EditionSettings

CAP = "urn:oasis:names:tc:emergency:cap:1.2"
ATOM = "http://www.w3.org/2005/Atom"
SEVERITIES = {  # by the health advice that a threshold implies
    "sensitive": "Moderate",
    "everyone": "Severe",
    "everyone-avoid": "Severe",
    "emergency": "Extreme",
}
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

Elements = list[tuple[str, "str | Elements | None"]]  # in their order; those with no content are left out


class AlertMessage(Struct, frozen=True):
    """This is what the next edition needs to know about a CAP message."""

    identifier: str
    type: Literal["Alert", "Update", "Cancel"]
    headline: str
    sent_at: int
    expires_at: int
    chain: tuple[str, ...]  # `sender,identifier,sent` of each message so far, with this one last
    warning: PublicWarning

    @property
    def path(self) -> str:
        return f"cap/{self.identifier}.xml"


class AlertWriter:
    """The writer decides on an edition's `messages`, and has the XML of the new ones in `files`, by their path."""

    def __init__(
        self,
        edition: Edition,
        earlier: Sequence[AlertMessage],
        words: Wording,
        settings: EditionSettings,
        outlines: Outlines,
    ) -> None:
        self._edition = edition
        self._words = words
        self._settings = settings
        self._outlines = outlines
        self.files: dict[str, bytes] = {}
        self.messages: list[AlertMessage] = []
        last = {each.warning.key: each for each in earlier if each.expires_at > edition.issued_at}
        for warning in edition.warnings:
            before = last.pop(warning.key, None)
            if before and before.type == "Cancel":
                before = None
            self.messages.append(before if before and before.warning == warning else self._warn(warning, before))
        # A cancellation stays until the warning would have ended, for readers who miss an edition.
        self.messages += [each if each.type == "Cancel" else self._cancel(each) for each in last.values()]

    def feed(self) -> bytes:
        """Return the Atom feed. A web server need not list a folder, so readers could not find the files without it."""
        settings = self._settings
        elements: Elements = [
            ("id", settings.url or f"urn:aircast:{settings.sender}"),
            ("title", self._words("alerts.feed")),
            ("updated", stamp(self._edition.issued_at)),
            ("author", [("name", settings.publisher or settings.sender)]),
        ]
        feed = _element("feed", elements, xmlns=ATOM)
        for each in sorted(self.messages, key=lambda each: -each.sent_at):
            fields: Elements = [("id", f"urn:aircast:{each.identifier}"), ("title", each.headline)]
            feed.append(entry := _element("entry", [*fields, ("updated", stamp(each.sent_at))]))
            address = f"{settings.url.rstrip('/')}/{each.path}" if settings.url else each.path
            ElementTree.SubElement(entry, "link", type="application/cap+xml", href=address)
        return _document(feed)

    def _warn(self, warning: PublicWarning, before: AlertMessage | None) -> AlertMessage:
        words, snapshot = self._words, self._edition.snapshot
        certainty = "Unknown" if not warning.confirmed else "Likely" if warning.likely else "Possible"
        texts = {
            "responseType": "Execute",
            "urgency": "Expected" if warning.dates[0] <= snapshot.dates[0] else "Future",
            "certainty": certainty,
            "onset": self._time(snapshot.start_of(warning.dates[0])),
            "headline": words("alerts.headline", place=warning.place, warning=sentences.headline(warning, words)),
            "description": sentences.description(warning, words),
            "instruction": words(f"advice.{warning.advice}"),
        }
        return self._send("Update" if before else "Alert", warning, before, texts, warning.raised_by)

    def _cancel(self, before: AlertMessage) -> AlertMessage:
        """It is an all-clear only where the notice is clear, so never for a place whose state is unknown."""
        words, warning = self._words, before.warning
        place = self._edition.place_of(warning)
        is_clear = place.is_clear(warning.pollutant, self._edition.days_left(warning))
        description = words("alerts.withdrawn" if warning.raised_by else "alerts.cleared")
        if amendment := place.cancellation(warning.pollutant):
            reason = words("amendments.reason", reason=amendment.reason)
            description = f"{words('alerts.cancelled', name=amendment.name)} {reason}"
        texts = {
            "responseType": "AllClear" if is_clear else "Monitor",
            "urgency": "Past",
            "certainty": "Unlikely" if is_clear else "Unknown",
            "headline": words("alerts.ended", place=warning.place, pollutant=words.pollutants([warning.pollutant])),
            "description": description,
        }
        return self._send("Cancel", warning, before, texts, amendment.name if amendment else None)

    def _send(
        self,
        kind: Literal["Alert", "Update", "Cancel"],
        warning: PublicWarning,
        before: AlertMessage | None,
        texts: dict[str, str],
        forecaster: str | None,
    ) -> AlertMessage:
        edition, settings, words = self._edition, self._settings, self._words
        network, top = edition.snapshot.network, warning.periods[0]
        references = before.chain if before else ()
        digest = hashlib.sha256(msgspec.json.encode((edition.number, warning, references))).hexdigest()[:16]
        identifier = f"aircast-{edition.issued_at}-{digest}"
        sent = self._time(edition.issued_at)
        expires_at = edition.snapshot.start_of(warning.dates[-1], days_later=1)
        named = [("pollutant", warning.pollutant), ("threshold", top.threshold), ("forecaster", forecaster)]
        named += [("credit", each.text) for each in network.credits]
        parameters: Elements = [("parameter", [("valueName", key), ("value", value)]) for key, value in named if value]
        info: Elements = [
            ("language", words("language.tag")),
            ("category", "Env"),
            ("category", "Health"),
            ("event", words("alerts.event", pollutant=words.pollutants([warning.pollutant])) or warning.pollutant),
            ("responseType", texts["responseType"]),
            ("urgency", texts["urgency"]),
            ("severity", SEVERITIES[top.advice]),
            ("certainty", texts["certainty"]),
            ("onset", texts.get("onset")),
            ("expires", self._time(expires_at)),
            ("senderName", settings.publisher),
            *((name, texts.get(name)) for name in ("headline", "description", "instruction")),
            ("web", settings.url),
            *parameters,
            ("area", self._area(warning)),
        ]
        alert: Elements = [
            ("identifier", identifier),
            ("sender", settings.sender),
            ("sent", sent),
            ("status", "Draft" if edition.draft else "Exercise" if network.replaying else "Actual"),
            ("msgType", kind),
            ("source", "forecaster" if forecaster else "aircast"),
            ("scope", "Public"),
            ("references", " ".join(references)),
            ("info", info),
        ]
        chain = (*references, f"{settings.sender},{identifier},{sent}")
        message = AlertMessage(identifier, kind, texts["headline"], edition.issued_at, expires_at, chain, warning)
        self.files[message.path] = _document(_element("alert", alert, xmlns=CAP))
        return message

    def _area(self, warning: PublicWarning) -> Elements:
        """CAP puts latitude first, has no holes, and writes a point as a circle of radius 0."""
        site = self._edition.place_of(warning).site
        rings = [polygon[0] for polygon in self._outlines.get(warning.place, ())] if warning.kind == "areas" else []
        closed = (ring if ring[0] == ring[-1] else [*ring, ring[0]] for ring in rings)
        return [
            ("areaDesc", warning.place),
            *(("polygon", " ".join(_point(y, x) for x, y in ring)) for ring in closed),
            ("circle", f"{_point(site.latitude, site.longitude)} 0" if site.located else None),
            ("geocode", [("valueName", warning.kind[:-1]), ("value", warning.place)]),
        ]

    def _time(self, seconds: int) -> str:
        """CAP wants an offset, and spells that of UTC -00:00."""
        return self._edition.snapshot.local(seconds).isoformat().replace("+00:00", "-00:00")


def _point(latitude: float, longitude: float) -> str:
    return f"{latitude:.5f},{math.remainder(longitude, 360):.5f}"


def _element(tag: str, content: str | Elements, **attributes: str) -> ElementTree.Element:
    element = ElementTree.Element(tag, attributes)
    if isinstance(content, str):
        element.text = _NOT_XML.sub("\ufffd", content)
    else:
        element.extend([_element(name, inner) for name, inner in content if inner])
    return element


def _document(root: ElementTree.Element) -> bytes:
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "UTF-8", xml_declaration=True))
