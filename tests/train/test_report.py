"""`aircast report`: its figures against values worked out by hand, its reader, and its page in Chromium."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from aircast.cli.report import report
from aircast.cli.training import Target
from aircast.core.errors import InputError
from aircast.core.records import Run
from aircast.io.tables import Layout, read_observations, write_table
from aircast.outlook.regulations import Policy
from aircast.train.archive import Archive
from aircast.train.evaluate.report import fairmode, hourly, reading, summary
from aircast.train.evaluate.report.assessment import Request, assess_table
from aircast.train.evaluate.report.page import TABLES
from aircast.train.evaluate.report.reading import ForecastFile

START = pd.Timestamp("2025-03-01", tz="UTC")
SERIES = ["value", "q10", "q50", "q90"]
NAMES = ["<img src=x onerror=alert(1)>", "=1+1", "万柳 $\\frac$", "007", "w" * 200]


def hours(numbers):
    return START + pd.to_timedelta(np.asarray(numbers), unit="h")


def network(days=8, horizon=72):
    """Observations, and forecasts from every hour that are 2 too high."""
    steps = np.arange(24 * days + horizon)
    truth = (30 + 20 * np.sin(steps / 7 + np.arange(len(NAMES))[:, None])).round(1)
    observed = {
        "time": hours(np.tile(steps, len(NAMES))),
        "station": np.repeat(NAMES, len(steps)),
        "pm25": truth.ravel(),
    }
    origin, station, step = np.indices((24 * days, len(NAMES), horizon)).reshape(3, -1)
    value = truth[station, origin + step + 1] + 2
    keys = {"origin": hours(origin), "station": np.array(NAMES)[station], "lead_h": step + 1}
    series = dict(zip(SERIES, np.round([value, value - 4, value, value + 4], 1), strict=True))
    return pd.DataFrame(observed), pd.DataFrame(keys | series)


def assessed(folder, observed, forecasts, request=None, name="forecasts.parquet", runs=()):
    write_table(observed, folder / "observed.parquet")
    write_table(forecasts, folder / name)
    readings = read_observations([folder / "observed.parquet"])
    return assess_table(ForecastFile(folder / name), "pm25", Archive(readings, list(runs), {}), request or Request())


@pytest.mark.parametrize(("pollutant", "at_zero", "at_reference"), [("o3", 17.064, 21.6), ("pm25", 4.5, 9.0)])
def test_fairmodes_uncertainty(pollutant, at_zero, at_reference):
    parameters = fairmode.PARAMETERS[pollutant]
    assert parameters.uncertainty(np.array([0, parameters.rv])) == pytest.approx([at_zero, at_reference])


def test_fairmodes_indicator_and_exceedances_from_hourly_tables(tmp_path):
    """Local days whose means are 20, 30, 45 and 25, forecast the evening before as 28, 38 and 31."""
    midnight, wobble = 16, np.tile([-1, 1], 48)
    means = np.repeat([20, 30, 45, 25], 24)
    observed = pd.DataFrame({"time": hours(midnight + np.arange(96)), "station": "a", "pm25": means + wobble})
    forecasts = pd.DataFrame(
        {"origin": hours([midnight + 24 * day + hour])[0], "station": "a", "lead_h": lead}
        | dict.fromkeys(SERIES, value)
        for day, mean in enumerate([28.0, 38.0, 31.0])
        for hour, value in ((16, 24.0 + 2 * day), (23, mean))
        for lead in range(1, 32)
    )
    tables = assessed(tmp_path, observed, forecasts, Request(zone="+08:00", policy=Policy.of("+08:00", "eu"))).tables
    (station,) = tables["fairmode-stations"].itertuples()
    figures = station.rmse, station.denominator, station.mqi, station.persistence_rmse
    assert figures == pytest.approx((5.4467, 26.8543, 0.2028, 15.5456), abs=1e-4)
    assert np.hypot(station.target_x, station.target_y) == pytest.approx(station.mqi)
    assert (station.target_y, station.target_x > 0) == (pytest.approx(-1 / 26.8543, abs=1e-5), True)  # a false alarm
    assert tables["fairmode"].mqi90.tolist() == [station.mqi]

    # At 17:00 tomorrow's mean was put at 24, 26 and 28, and 25 does not pass 25.
    counts = tables["exceedances"].set_index(["threshold", "day", "method"])
    row = counts.loc["limit-2030 (mean > 25)", "tomorrow", "forecast"]
    assert row[["hits", "misses", "false_alarms", "quiet"]].tolist() == [1, 0, 1, 0]  # the first has no persistence
    assert np.isnan(counts.pod["information (mean > 50)", "tomorrow", "forecast"])
    assert tables["warnings"].empty


def test_a_run_that_begins_halfway_is_compared_on_its_own_days(tmp_path):
    observed, forecasts = network(days=12)
    late = forecasts.origin >= hours([24 * 6])[0]
    forecasts.loc[~late, SERIES] += 20
    start = int(START.timestamp()) // 3600 + 24 * 6
    series = observed[observed.station == NAMES[3]].pm25.to_numpy()[24 * 6 :] + 5
    run = Run(station=NAMES[3], issued_at=start * 3600 + 60, start=start, values={"pm25": series}, provider="cams")
    tables = assessed(
        tmp_path, observed, forecasts, Request(zone="UTC", policy=Policy.of("UTC", "eu")), runs=[run]
    ).tables

    lead = tables["baselines"].set_index(["baseline", "lead_h"]).loc["the raw run of cams", 24]
    assert lead[["hours", "forecast_rmse", "baseline_rmse"]].tolist() == pytest.approx([24 * 6, 2, 5], abs=0.01)
    days = tables["daily-figures"].query("statistic == 'mean' and day == 'tomorrow'").set_index("scored_on")
    assert np.isnan(days.run_rmse["all days"]) and days.rmse["all days"] > 10
    assert days.loc["days with a run", ["days", "run_rmse"]].tolist() == pytest.approx([7, 5], abs=0.1)
    assert days.rmse["days with a run"] < 5


def test_the_usual_day_knows_only_the_past_and_the_verdict_says_where_it_wins(tmp_path):
    steps = np.arange(24 * 45)
    truth = 40 + 30 * np.sin(steps * np.pi / 12) + steps / 24  # rises by 1 a day
    observed = pd.DataFrame({"time": hours(steps), "station": "a", "pm25": truth})
    origin, lead = np.meshgrid(np.arange(24 * 30, 24 * 40), [1, 24, 96], indexing="ij")
    value = (truth[origin + lead] + [1, 14.5, 30]).ravel()
    keys = {"origin": hours(origin.ravel()), "station": "a", "lead_h": lead.ravel()}
    table = assessed(tmp_path, observed, pd.DataFrame(keys | dict.fromkeys(SERIES, value))).tables["baselines"]
    usual = table[table.baseline.str.contains("usual")]
    assert usual.baseline_rmse.tolist() == pytest.approx([14.5, 14.5, 17.5], abs=1e-3)  # the mean age of its 28 days
    (sentence,) = summary.sentences(usual)
    assert sentence.replace("\xa0", " ") == (
        "Against the station's usual day, the forecast is better at 1 h, with 93 % less error; no better at 24 h; "
        "worse at 96 h."
    )


def test_the_period_is_of_observed_hours_and_a_date_includes_its_day(tmp_path):
    for table, name in zip(network(), ("observed.parquet", "forecasts.parquet"), strict=True):
        write_table(table, tmp_path / name)
    given = {"forecasts": tmp_path / "forecasts.parquet", "observations": [tmp_path / "observed.parquet"]}
    report.__wrapped__(
        tmp_path / "r.html", Layout(), **given, pollutant=Target.pm25, start="2025-03-05", end="2025-03-06"
    )
    assert set(pd.read_csv(tmp_path / "r-figures/leads.csv").hours) == {48 * len(NAMES)}


@pytest.mark.parametrize("name", ["forecasts.parquet", "forecasts.csv"])
def test_the_model_is_named_and_an_unfair_test_is_called_so(tmp_path, name):
    observed, forecasts = network(days=4, horizon=6)
    forecasts = forecasts.assign(model="mam-1", learnt=False)
    fair = assessed(tmp_path, observed, forecasts, name=name)
    assert (fair.models, fair.cautions) == (["mam-1"], [])
    (caution,) = assessed(tmp_path, observed, forecasts.assign(learnt=forecasts.origin == START), name=name).cautions
    assert "no fair test" in caution and "after 2025-03-01T06:00" in caution
    (caution,) = assessed(tmp_path, observed, forecasts[forecasts.origin.dt.hour == 5], name=name).cautions
    assert "made from 05:00 UTC" in caution


def test_the_networks_indicator_is_not_numpys_percentile():
    assert fairmode.mqi90(np.arange(12.0, 0, -1)) == pytest.approx(10.8)
    assert np.isnan(fairmode.mqi90(np.array([])))


def test_the_papers_metrics():
    figures = hourly.agreement(np.array([2, 4, 9]), np.array([1, 5, 6]))
    expected = {"hours": 3, "bias": 1, "rmse": (11 / 3) ** 0.5, "mae": 5 / 3, "r2": 1 - 11 / 14, "ioa": 1 - 11 / 75}
    assert figures == pytest.approx(expected | {"correlation": 16 / (26 * 14) ** 0.5})


def test_chunks_order_and_format_change_no_figure(tmp_path, monkeypatch):
    observed, forecasts = network(days=3, horizon=48)
    observed = observed.drop(index=[30, 31, 32])
    request = Request(zone="UTC", policy=Policy.of("UTC", "eu"))
    whole = assessed(tmp_path, observed, forecasts, request).tables

    wide = observed.pivot(index="time", columns="station", values="pm25")
    scored = (wide.shift(-7) + wide.ffill() * 0).iloc[:72]
    lead = whole["leads"].set_index("lead_h").loc[7]
    assert lead[["hours", "bias", "rmse", "cover"]].tolist() == pytest.approx([scored.count().sum(), 2, 2, 1], rel=1e-5)
    assert lead.persistence_rmse == pytest.approx(np.sqrt(np.nanmean((scored - wide.ffill()) ** 2)), rel=1e-5)

    both = pd.concat([forecasts.assign(pollutant="pm25"), forecasts.assign(pollutant="o3", value=0.0)])
    shuffled = assessed(tmp_path, observed, both.sample(frac=1, random_state=0), request, "forecasts.csv").tables
    monkeypatch.setattr(reading, "CHUNK_ROWS", 4000)
    monkeypatch.setattr(reading, "LARGEST_SAVED", 0)
    streamed = [assessed(tmp_path, observed, forecasts, request, name).tables for name in ("f.csv", "f.parquet")]
    for other in (shuffled, *streamed):
        for name, table in whole.items():
            pd.testing.assert_frame_equal(other[name], table, rtol=1e-4)
    with pytest.raises(InputError, match="sort the table by origin"):
        assessed(tmp_path, observed, forecasts[::-1])


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda table: table.drop(columns="q10"), "needs one column each of q10"),
        (lambda table: pd.concat([table, table[5:6]]), "has a lead twice"),
        (lambda table: table.assign(lead_h=table.lead_h - 1), "lead_h must lie between 1 and"),
        (lambda table: table.assign(value=table.value.where(table.lead_h != 3)), "value has an empty cell"),
        (lambda table: table.assign(q90=np.inf), "not a finite number"),
        (lambda table: table.assign(origin=table.origin + pd.Timedelta("30min")), "not on the hour"),
        (lambda table: table.assign(origin="today"), "origin cannot be read"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, spoil, complaint):
    observed, forecasts = network(days=1, horizon=6)
    with pytest.raises(InputError, match=complaint):
        assessed(tmp_path, observed, spoil(forecasts))


def test_a_table_that_a_spreadsheet_saved_again(tmp_path):
    path = tmp_path / "saved.csv"
    text = "Backtest\r\nOrigin;Station;Lead_h;Value;Q10;Q50;Q90\r\n1970-01-01T05:00:00Z;a;1;4,5;3;4;6\r\n;;;;;;\r\n"
    path.write_text(text)
    (forecast,) = ForecastFile(path).read("pm25", ["a"], 0, 9)
    assert (forecast.origins.tolist(), forecast.values.ravel().tolist()) == ([5], [4.5, 3, 4, 6])
    path.write_text(text.replace("4,5", "#DIV/0!"))
    with pytest.raises(InputError, match="line 3, column 'Value': is not a finite number"):
        ForecastFile(path)


@pytest.mark.parametrize(("pollutant", "has_indicator"), [("pm25", True), ("so2", False)])
def test_fairmodes_indicator_is_mentioned_only_where_it_is_defined(tmp_path, pollutant, has_indicator):
    observed, forecasts = network(days=3)
    write_table(observed.rename(columns={"pm25": pollutant}), tmp_path / "observed.parquet")
    write_table(forecasts.drop(index=5), tmp_path / "forecasts.parquet")
    archive = Archive(read_observations([tmp_path / "observed.parquet"]), [], {})
    found = assess_table(ForecastFile(tmp_path / "forecasts.parquet"), pollutant, archive, Request())
    assert ("fairmode" in found.tables) == ("FAIRMODE" in " ".join(found.notes)) == has_indicator


def test_what_is_left_out_or_looks_wrong_is_said(tmp_path):
    observed, forecasts = network(days=2, horizon=1)
    notes = " ".join(assessed(tmp_path, observed.query("station != '007'"), forecasts.eval("value = value * 2")).notes)
    assert "observations: 1, such as '007'" in notes and "same pollutant" in notes and "UTC days" in notes
    assert assessed(tmp_path, observed.assign(station=observed.station + "?"), forecasts) is None


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"state_dir": "state"}, "either a table of forecasts or --state-dir"),
        ({"pollutant": None}, "needs --observations and --pollutant"),
        ({"rules": "eu"}, "give --day-zone"),
        ({"day_zone": "Mars"}, "not a time zone"),
        ({"start": "2030-01-01"}, "has an observation to score"),
        ({"station": ["nowhere"]}, "no station is named 'nowhere'"),
    ],
)
def test_wrong_options_write_nothing(tmp_path, options, complaint):
    paths = [tmp_path / "observed.csv", tmp_path / "forecasts.csv"]
    for table, path in zip(network(days=1, horizon=1), paths, strict=True):
        write_table(table, path)
    given = {"forecasts": paths[1], "observations": paths[:1], "pollutant": Target.pm25} | options
    with pytest.raises(InputError, match=complaint):
        report.__wrapped__(tmp_path / "report.html", Layout(), **given)
    assert set(tmp_path.iterdir()) == set(paths)


def test_the_page_stands_alone_keeps_names_as_text_and_fits_a_phone(tmp_path):
    for table, name in zip(network(), ("observed.csv", "forecasts.parquet"), strict=True):
        write_table(table, tmp_path / name)
    without_torch = "import sys; sys.modules['torch'] = None; from aircast.cli import main; main()"
    options = "--observations observed.csv --pollutant pm25 --rules eu --day-zone Europe/Rome --out report.html"
    command = [sys.executable, "-c", without_torch, "report", "forecasts.parquet", *options.split()]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert {path.stem for path in (tmp_path / "report-figures").iterdir()} == set(TABLES)
    assert '"\'=1+1"' in (tmp_path / "report-figures/stations.csv").read_text()

    with sync_playwright() as playwright:
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=as_root)
        page, requests, complaints = browser.new_page(viewport={"width": 360, "height": 740}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url] and not complaints
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert set(page.locator("td.station").all_text_contents()) == set(NAMES)
        assert set(NAMES) < set(page.locator("figcaption").all_text_contents())
        assert page.locator("img, script, .note").count() == 0
        assert page.locator("figure svg").count() == page.locator("figure").count() == 16
        first_row = page.locator("tbody tr").first.locator("td").all_text_contents()
        assert first_row == ["1\xa0h", "960", "+2.0", "2.0", "100.0%"]
        assert "RMSE, µg/m³" in page.locator("th").all_text_contents()
        assert page.locator(".verdict li").first.inner_text().startswith("Against persistence, the forecast is better")
        page.locator(".table").last.evaluate("table => table.scrollLeft = 300")
        assert page.locator("td.station").last.bounding_box()["x"] > 0  # the label stays beside its numbers
        assert fairmode.PARAMETER_SET in page.inner_text("body")
