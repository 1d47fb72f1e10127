"""What could change a value's meaning is used or asked about, and one refusal asks about all of it."""

import numpy as np
import pandas as pd
import pytest

from aircast.core.records import Run
from aircast.io.tables import Layout, observation_chunks, read_runs, runs_frame, write_table
from aircast.io.tables.stations import StationColumns

HOUR = "2024-03-13T08"


def table(headings, *rows):
    return f"time,station,{headings}\n" + "".join(f"2024-03-13T{8 + n:02}Z,A,{row}\n" for n, row in enumerate(rows))


def test_one_refusal_names_every_option(files):
    text = "date,hour,O3 (DU),pm25,validity\n01/02/2024,24,1,<2,1\n01/02/2024,23,1\n"
    options = files.refusal(text).rpartition("Add: ")[2]
    assert options == (
        "--short-rows 'skip|pad' --station-name NAME --good-flag TEXT --column 'O3 (DU)=o3 (UNIT)' --missing '<2' "
        "--dates 'day-first|month-first' --stamp 'begin|end' --zone ZONE"
    )


@pytest.mark.parametrize(
    ("heading", "cell", "role"),
    [("Unidad", "ppb", "unit"), ("unit", "ppb", "unit"), ("is_valid", "0", "flag"), ("DST offset", "1", "time_zone")],
)
def test_a_column_that_could_change_a_value_is_not_skipped(files, heading, cell, role):
    text = table(f"{heading},o3,no2", f"{cell},40,20")
    assert f"{heading}={role}" in files.refusal(text)
    assert len(files.read(text, columns={heading: "ignore"})) == 2


def test_columns_about_other_quantities_are_only_listed_and_all_of_them(files):
    others = [f"other{number}" for number in range(30)]
    text = table("o3,O3_unit,NOx,NOx_unit,NOx status," + ",".join(others), "10,ppb,1,ppb,x" + ",1" * 30)
    assert files.read(text) == {(HOUR, "A", "o3"): pytest.approx(19.619, abs=1e-3)}
    assert all(f"'{name}'" in files.notes for name in others)


@pytest.mark.parametrize("zone", ["Europe/Rome", "+01:00", "1", "3600"])
def test_a_column_gives_each_rows_zone(files, zone):
    text = f"time,station,pm25,utc_offset\n2024-03-13 09:00,A,1,{zone}\n2024-03-13 03:00,B,2,-5\n"
    assert files.read(text) == {(HOUR, "A", "pm25"): 1, (HOUR, "B", "pm25"): 2}
    assert "utc_offset=ignore" in files.refusal(text, zone="UTC")


def test_an_identifier_may_span_columns(files):
    text = f"time,county,site,pm25\n{HOUR}Z,003,10,1\n{HOUR}Z,055,10,2\n"
    assert "--column site=station --column county=station" in files.refusal(text)
    found = files.read(text, columns={"site": "station", "county": "station"})
    assert found == {(HOUR, "003-10", "pm25"): 1, (HOUR, "055-10", "pm25"): 2}


def test_two_sensors_do_not_become_one_station(files):
    assert "sensor_id=station" in files.refusal(table("sensor_id,pm25", "7,1", "8,2"))
    assert len(files.read(table("sensor_id,pm25", "7,1", "7,2"))) == 2


def test_two_codes_with_one_name_stay_apart_across_files(files):
    texts = [f"time,location,location_id,pm25\n{HOUR}Z,Hall,{code},{code}\n" for code in (1, 2)]
    assert files.read(*texts, renames={"Hall (2)": "Annex"}) == {
        (HOUR, "Hall (1)", "pm25"): 1,
        (HOUR, "Annex", "pm25"): 2,
    }


def test_a_second_report_in_one_sheet_is_not_taken_for_the_first(files):
    text = "".join(f"Station: {name}\ntime,pm25\n{HOUR}Z,1\n" for name in "AB")
    assert "line 4: another station's report" in files.refusal(text)


@pytest.mark.parametrize(
    ("heading", "value", "unit", "right"),
    [
        ("o3", 0.03, "ppm", 58.856),
        ("CO (ug/m3)", 0.4, "mg/m3", 400),
        ("no2 (ppm)", 20, "ppb", 37.609),
        ("pm25", 0.012, "mg/m3", 12),
        ("temperature", 293.15, "K", 20),
        ("pressure", 101.3, "kPa", 1013),
        ("rh", 0.6, "fraction", 60),
    ],
)
def test_a_scale_that_cannot_be_right_is_refused(files, heading, value, unit, right):
    text, name = table(heading, *[value] * 3), heading.split()[0]
    assert "cannot be right" in files.refusal(text)
    assert list(files.read(text, columns={heading: f"{name} ({unit})"}).values()) == pytest.approx(
        [right] * 3, rel=1e-4
    )
    assert len(files.read(text, trusted=(name,))) == 3


def test_one_stations_wrong_scale_costs_only_that_station(files):
    text = table("co", 300, 400, 500) + table("co", 0.3, 0.4, 0.5).replace(",A,", ",B,")
    assert list(files.read(text).values())[:2] == [300, (0.3, "impossible")]


def test_clean_air_is_no_wrong_scale(files):
    assert len(files.read(table("o3,so2,cloud", "0,0.1,0", "0,0.2,1", "0.2,0.1,1", "0,0.3,1"))) == 12


def test_a_short_row_is_skipped_or_padded_only_when_told(files):
    text = table("o3,no2", "40,20", "21")
    assert "line 3: has fewer cells" in files.refusal(text)
    assert list(files.read(text, short_rows="skip").values()) == [40, 20]
    assert list(files.read(text, short_rows="pad").values()) == [40, 20, 21]


def test_no_pollutant_is_an_error_where_a_heading_suggests_one(files):
    assert "--column PM25_T640=pm25" in files.refusal(table("temp,PM25_T640,PM25_AQI", "20,8,33"))
    assert len(files.read(table("temp,CO2,PM25_AQI", "20,400,33"))) == 1


def test_one_time_a_day_may_be_daily_means(files):
    assert "daily means" in files.refusal("time,station,pm25\n" + "".join(f"2024-03-1{n}T00Z,A,1\n" for n in range(5)))


@pytest.mark.parametrize(
    "header",
    [
        "time,O3,PM10\n,ppb,ug/m3\n",
        ",O3,PM10\ntime,ppb,ug/m3\n",
        ",ppb,ug/m3\ntime,O3,PM10\n",
        "time,A,\n,O3,PM10\n,ppb,ug/m3\n",
        "Daily report\n\nParameter,O3,PM10\ntime,ppb,ug/m3\n",
    ],
)
def test_a_header_of_several_rows(files, header):
    found = files.read(header + "08:00 13/03/2024,10,20\n", zone="UTC", station_name="A")
    assert found == {(HOUR, "A", "pm10"): 20, (HOUR, "A", "o3"): pytest.approx(19.619, abs=1e-3)}


def test_stations_above_their_variables(files):
    found = files.read(f",A,,B\ntime,O3,PM10,O3\n{HOUR}Z,1,2,3\n")
    assert found == {(HOUR, "A", "o3"): 1, (HOUR, "A", "pm10"): 2, (HOUR, "B", "o3"): 3}


def test_numbered_columns_are_hours_under_dates_and_stations_under_times(files):
    by_day = files.read("date,7,8\n2024-03-13,1,2\n", variable="o3", zone="UTC", station_name="A")
    assert by_day == {("2024-03-13T07", "A", "o3"): 1, (HOUR, "A", "o3"): 2}
    assert files.read(f"time,7,8\n{HOUR}Z,1,2\n", variable="o3") == {(HOUR, "7", "o3"): 1, (HOUR, "8", "o3"): 2}


def test_each_providers_run_stays_its_own(files):
    runs = [
        Run("A", 1_710_000_000, 475_001, {"o3": np.array([value])}, None, name)
        for name, value in (("camx", 1.0), ("default", 2.0))
    ]
    write_table(runs_frame(runs), path := files.folder / "runs.csv")
    np.testing.assert_equal(read_runs([path], Layout(provider="cams")), runs)
    write_table(runs_frame(runs[1:]), path)
    assert [run.provider for run in read_runs([path], Layout(provider="cams"))] == ["cams"]


def test_a_large_file_gives_the_same_rows_in_pieces(files, monkeypatch):
    stamps = np.arange("2024-10-20", "2024-11-03", np.timedelta64(20, "m"), "datetime64[m]")
    stamps = np.insert(stamps, 7 * 72 + 9, stamps[7 * 72 + 6 : 7 * 72 + 9])  # the hour that came twice
    rows = "".join(f'{stamp},"S,{n}",{(row * 7 + n) % 50}\n' for row, stamp in enumerate(stamps) for n in range(5))
    text = f"time,station,o3\n,,ppb\n{rows}Mean,,25\n"
    whole = files.read(text, zone="Europe/Rome")
    for name, size in {
        "text.BLOCK": 20_000,
        "spool.HELD_BYTES": 400_000,
        "spool.CHUNK_ROWS": 700,
        "spool.SPOOLED_BYTES": 99,
    }.items():
        monkeypatch.setattr(f"aircast.io.tables.{name}", size)
    covers = []
    assert len(list(observation_chunks(files.save(text), Layout(zone="Europe/Rome"), covers=covers.append))) > 5
    assert sorted(covers)[0] == ("S,0", 480_382, 480_718, ["o3"])
    assert files.read(text, zone="Europe/Rome") == whole
    assert len(whole) == 5 * (14 * 24 + 1)


def test_small_row_groups_of_a_large_file_are_read_together(files, tmp_path, monkeypatch):
    times = pd.date_range("2024-03-01", periods=200, freq="h", tz="UTC")
    frame = pd.MultiIndex.from_product([times, list(map(str, range(100)))], names=["time", "station"]).to_frame()
    path = tmp_path / "groups.parquet"
    frame.assign(o3=np.arange(len(frame)) % 50 + 1.0).to_parquet(path, index=False, row_group_size=70)
    whole, sheets, read = files.load([path]), [], StationColumns.read
    monkeypatch.setattr("aircast.io.tables.spool.HELD_BYTES", 3_000_000)
    monkeypatch.setattr(StationColumns, "read", lambda *given, **named: sheets.append(1) or read(*given, **named))
    assert files.load([path]) == whole and len(whole) == len(frame)
    assert 2 < len(sheets) < 40


@pytest.mark.parametrize("header", ["time,N\n,ppb\n", "time,N\n,O3\n,ppb\n", ",N\ntime,ppb\n"])
def test_a_stations_column_has_its_unit(files, header):
    assert files.read(f"{header}{HOUR}Z,10\n", variable="o3") == {(HOUR, "N", "o3"): pytest.approx(19.619, abs=1e-3)}


def test_a_unit_in_the_title_is_asked_about(files):
    assert "--column 'o3=o3 (UNIT)'" in files.refusal("Gases are in ppb\n" + table("pm25,o3", "5,30"))


@pytest.mark.parametrize("headings", ["7 AM,8 AM", "0700,0800", "07:00-08:00,08:00-09:00", "H7,Flag,H8,Flag"])
def test_other_spellings_of_hours_are_not_stations(files, headings):
    cells = "1,bad,2," if "Flag" in headings else "1,2"
    found = files.read(f"date,{headings}\n2024-03-13 00:00,{cells}\n", variable="o3", zone="UTC", station_name="A")
    assert found[HOUR, "A", "o3"] == 2


def test_a_first_row_without_numbers_is_data_and_any_label_at_the_foot_is_not(files):
    text = "time,station,wd\n13-Mar-2024 8:00,A,NNW\nPromedio,,3\nData capture,,99%\n"
    assert files.read(text, zone="UTC") == {(HOUR, "A", "wind_direction"): 337.5}


def test_an_unknown_column_that_names_stations_is_asked_about(files):
    assert "Messort=station" in files.refusal(f"time,Messort,pm25\n{HOUR}Z,a,1\n{HOUR}Z,b,2\n", station_name="A")


@pytest.mark.parametrize(
    ("variable", "cells"),
    [
        ("o3", [0.031]),
        ("co", [0.4, 0.5]),
        ("pressure", [101.3]),
        ("temperature", [52, 51, 55]),
        ("wind_direction", [3.1, 2.9, 4.4, 5.2, 0.3]),
    ],
)
def test_a_few_rows_show_a_wrong_scale(files, variable, cells):
    assert f"--trust-scale {variable}" in files.refusal(table(variable, *cells))


def test_a_north_wind_and_a_dead_sensor_are_no_wrong_scale(files):
    assert len(files.read(table("wind_direction,pressure", "3,0", "5,0"))) == 4


@pytest.mark.parametrize(("cell", "role"), [("ppb", "unit"), ("Invalid", "flag"), ("EST", "time_zone")])
def test_a_column_is_known_by_its_cells_too(files, cell, role):
    assert f"--column Extra={role}" in files.refusal(table("o3,Extra", f"30,{cell}"), zone="UTC")


@pytest.mark.parametrize(("heading", "pollutant"), [("Sulfur dioxide trace", "so2"), ("Carbon monoxide 48i", "co")])
def test_a_pollutant_that_is_spelt_out_is_not_skipped(files, heading, pollutant):
    assert f"{heading}={pollutant}" in files.refusal(table(f"temperature,{heading}", "5,5"))


def test_a_summary_may_begin_with_a_number(files):
    text = table("pm25", 5) + "98th percentile,,5\n24 h max,,5\n"
    assert files.read(text) == {(HOUR, "A", "pm25"): 5}
