import pytest

from tests.harness import Broker, Daemon, fake_clock


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path / "broker") as running:
        yield running


@pytest.fixture
def client(broker):
    return broker.client("aircast/forecasts/#", "aircast/status/+")


@pytest.fixture
def faketime(tmp_path):
    return fake_clock(tmp_path)


@pytest.fixture
def launch(tmp_path, request):
    """Starts daemons, by default at the `broker` fixture, and kills them when the test ends."""
    daemons = []

    def start(*options, url=None, wait=True, **keywords):
        url = url or request.getfixturevalue("broker").url
        daemons.append(Daemon(tmp_path / f"daemon{len(daemons)}", url, *options, **keywords))
        return daemons[-1].start(wait)

    yield start
    for daemon in daemons:
        daemon.kill()
        assert "Traceback" not in daemon.log.read_text(), daemon.log.read_text()
