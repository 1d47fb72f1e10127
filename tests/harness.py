"""A real Mosquitto, a client and the real command line, all on loopback."""

import json
import shutil
import socket
import subprocess
import sys
import time

import paho.mqtt.client as mqtt

AIRCAST = [sys.executable, "-m", "aircast"]


def aircast(*arguments, check=True):
    done = subprocess.run([*AIRCAST, *map(str, arguments)], capture_output=True, text=True, timeout=600)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def until(condition, seconds=60):
    """Wait for `condition` to return something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return result


class Broker:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        folder.mkdir(exist_ok=True)
        self.config = folder / "mosquitto.conf"
        # `user root` stops a broker that root starts from giving up its right to read the test's files.
        common = "user root\nmax_queued_messages 0\nset_tcp_nodelay true"
        self.config.write_text(f"{common}\nlistener {self.port} 127.0.0.1\n{settings}\n")
        self.clients = []

    def start(self):
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        self.process = subprocess.Popen([program, "-c", self.config], stderr=subprocess.DEVNULL)
        until(self._listening)

    def stop(self):
        for client in self.clients:
            client.close()
        self.clients.clear()
        self.process.kill()
        self.process.wait()

    def client(self, *topics, setup=None):
        self.clients.append(Client(self.port, topics, setup))
        return self.clients[-1]

    def _listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Client:
    """Publishes, and collects `messages` as (topic, JSON or None for an empty payload)."""

    def __init__(self, port, topics, setup):
        self.messages, subscribed = [], []
        self.paho = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        self.paho.on_message = lambda _, __, m: self.messages.append((m.topic, json.loads(m.payload or "null")))
        self.paho.on_subscribe = lambda *_: subscribed.append(True)
        if setup:
            setup(self.paho)
        self.paho.connect("127.0.0.1", port)
        self.paho.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.paho.loop_start()
        if topics:
            self.paho.subscribe([(topic, 1) for topic in topics])
            until(lambda: subscribed)

    def send(self, topic, payload, retain=False):
        body = payload if isinstance(payload, bytes | str) else json.dumps(payload)
        self.paho.publish(topic, body, qos=1, retain=retain).wait_for_publish(30)

    def on(self, topic):
        return [body for heard, body in self.messages if heard == topic]

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
