"""Alerts on their whole way, from a real daemon through Prometheus and Alertmanager to a mail server and webhooks."""

import re
import subprocess
from contextlib import ExitStack

import pytest

from aircast.cli.init import init
from tests.deploy.recipients import Mailbox, Webhooks
from tests.deploy.rig import PLAIN, Box, Prometheus, run
from tests.harness import HOUR, free_port, reading, until

FORECASTER, KEEPER = "forecaster@example.org", "keeper@example.org"


def hasten(path, keys):
    path.write_text(re.sub(rf"\b({keys}): \w+", r"\1: 1s", path.read_text()))


def test_an_exceedance_and_a_dead_daemon_reach_their_own_audiences(tmp_path):
    with ExitStack() as stack:
        mailbox, hooks = stack.enter_context(Mailbox()), stack.enter_context(Webhooks())
        air = [FORECASTER, f"{hooks.url}/air", f"discord:{hooks.url}/discord?wait=true"]
        health = [KEEPER, f"{hooks.url}/health", f"slack:{hooks.url}/slack"]
        options = [f"--warnings-to={each}" for each in air] + [f"--health-to={each}" for each in health]
        box = Box(tmp_path, *options, "--smtp", mailbox.address)
        hasten(box.etc / "prometheus/rules.yml", "for")
        hasten(routes := box.etc / "alertmanager/alertmanager.yml", "group_wait|group_interval")

        address = f"127.0.0.1:{free_port()}"
        flags = [f"--config.file={routes}", f"--storage.path={tmp_path}/alerts", f"--web.listen-address={address}"]
        alertmanager = subprocess.Popen(["prometheus-alertmanager", *flags, "--cluster.listen-address="])
        stack.callback(alertmanager.kill)
        stack.enter_context(box.broker)
        daemon = box.daemon().start()
        stack.callback(daemon.kill)
        stack.callback(Prometheus(box, daemon, address).process.kill)

        def posted(path):
            return {(body["status"], body["commonLabels"]["alertname"]) for body in hooks.at(path)}

        station = box.station(PLAIN)
        for hour in range(HOUR, HOUR + 28):
            station.observe(PLAIN, reading(hour, pm25=200.0 + hour % 7))
        until(lambda: mailbox.subjects(FORECASTER) and posted("/air") and hooks.at("/discord/slack?wait=true"), 120)
        until(lambda: ("firing", "AircastForecastOverdue") in posted("/health"))  # that day is long past

        daemon.kill()
        until(lambda: "[firing] AircastDown" in mailbox.subjects(KEEPER), 120)
        until(lambda: ("firing", "AircastDown") in posted("/health"))
        until(lambda: "aircast does not answer" in str(hooks.at("/slack")))
        until(lambda: ("resolved", "AircastForecastOverdue") in posted("/health"))  # its alerts end with it

    assert mailbox.subjects(FORECASTER) == {"[firing] AircastExceedancePredicted"}  # its end is no all-clear
    assert posted("/air") == {("firing", "AircastExceedancePredicted")}
    assert "Exceedance" not in str((mailbox.subjects(KEEPER), posted("/health")))
    down = next(mail for mail in mailbox.mails if mail["Subject"] == "[firing] AircastDown")
    assert "The journal's last lines" in down.get_body(["plain"]).get_content()


@pytest.mark.parametrize(
    ("options", "unheard"),
    [
        ({}, "the box's health or air quality,"),
        ({"email": [KEEPER]}, "the box's health or air quality,"),
        ({"health_to": [KEEPER], "smtp": "mail.example.org:25"}, "air quality,"),
        ({"email": [KEEPER], "smtp": "mail.example.org:25"}, None),
        ({"webhook": ["https://discord.com/api/webhooks/1/x"]}, None),
    ],
)
def test_init_says_when_nobody_would_be_alerted(tmp_path, capsys, options, unheard):
    init(tmp_path, **options)
    found = re.search("NOBODY WILL RECEIVE alerts about (.*?,)", capsys.readouterr().out)
    assert (found and found[1]) == unheard
    run("amtool", "check-config", tmp_path / "alertmanager/alertmanager.yml")
