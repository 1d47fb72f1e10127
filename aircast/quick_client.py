"""paho, less its largest cost at a high message rate.

For every packet it receives, paho builds MQTT 5's tables of properties and reason codes anew, which takes a quarter
of a busy daemon's time. The two commonest packets have neither. These are private methods, hence the narrow pin on
paho in pyproject.toml.
"""

import time
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

_ACCEPTED, _NO_ACK_PROPERTIES = ReasonCode(PacketTypes.PUBACK), Properties(PacketTypes.PUBACK)
_NO_PROPERTIES = Properties(PacketTypes.PUBLISH)
_NOT_REFUSALS = (b"", b"\x00", b"\x10")  # the last: accepted, though nobody has subscribed


class QuickClient(paho.Client):
    """For use with `manual_ack`, from one thread."""

    def _handle_pubackcomp(self, cmd: Any) -> MQTTErrorCode:
        packet = self._in_packet["packet"]
        mid = int.from_bytes(packet[:2], "big")
        if cmd != "PUBACK" or packet[2:] not in _NOT_REFUSALS or mid not in self._out_messages:
            return super()._handle_pubackcomp(cmd)
        return self._do_on_publish(mid, _ACCEPTED, _NO_ACK_PROPERTIES)

    def _handle_publish(self) -> MQTTErrorCode:
        header, packet = self._in_packet["command"], bytes(self._in_packet["packet"])
        at = 2 + int.from_bytes(packet[:2], "big")  # after the topic: the packet id, then the properties' length
        if self._protocol != paho.MQTTv5 or header & 0b110 != 0b010 or packet[at + 2 : at + 3] != b"\x00":
            return super()._handle_publish()
        message = paho.MQTTMessage(int.from_bytes(packet[at : at + 2], "big"), packet[2:at])
        message.qos, message.dup, message.retain = 1, bool(header & 0b1000), bool(header & 0b1)
        message.properties, message.payload, message.timestamp = _NO_PROPERTIES, packet[at + 3 :], time.monotonic()
        self._handle_on_message(message)
        return MQTTErrorCode.MQTT_ERR_SUCCESS
