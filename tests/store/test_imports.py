"""Imports beside a daemon, imports that are cut short, and ratified data."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from aircast.core.errors import InputError
from aircast.core.records import Readings, Run
from aircast.core.variables import VARIABLES
from aircast.store.access import opened
from aircast.store.tables.merging import Tally
from aircast.store.transfer import exports, imports, spool
from aircast.store.transfer.imports import Import, import_history
from tests.daemon.faults.trial import FEED_HOUR, Trial
from tests.harness import HOUR, aircast, exported, stamp, until


def table(first, end, value=5.0):
    hours = np.arange(first, end)
    values = np.full((len(hours), len(VARIABLES)), np.nan)
    values[:, 0] = value
    return Readings(["a"], hours * 0, HOUR + hours, values, np.zeros(values.shape, np.uint16), [""])


def count(state):
    with opened(state) as store:
        return sum(map(len, store.observations.raw(0, 10**6)))


def test_forecasts_go_on_while_the_importing_command_stands_still(tmp_path):
    rows = (
        f"{stamp(FEED_HOUR - 9000 + hour)},old{station},{hour % 50}\n" for hour in range(8000) for station in range(12)
    )
    (tmp_path / "old.csv").write_text("time,station,pm25\n" + "".join(rows))
    with Trial(tmp_path, seed=0) as trial:
        state = trial.daemon.state
        trial.start()
        trial.send_hour()
        trial.settle()
        command = [
            sys.executable,
            "-m",
            "aircast",
            "import",
            "--state-dir",
            state,
            "--observations",
            tmp_path / "old.csv",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
            until(lambda: list(state.glob(f"{spool.FOLDER}/*{spool.SUFFIX}")) or job.poll() is not None)
            job.send_signal(signal.SIGSTOP)
            try:
                trial.send_hour()
                trial.settle()
                until(lambda: count(state) == 96_000 + len(trial.sent))
            finally:
                job.send_signal(signal.SIGCONT)
            assert "96,000 values added" in job.stdout.read()


def test_an_import_that_is_cut_short_is_finished_by_the_next_writer(tmp_path, monkeypatch):
    def killed_after_one_slice(state, path):
        with opened(state, write=True) as store:
            assert not store.imports.advance()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(spool, "SLICE_S", 0)
        patch.setattr(imports, "_finish", killed_after_one_slice)
        import_history(tmp_path, Import("", [table(-12_000, 0)]))
    assert count(tmp_path) == 5000
    progress, _ = import_history(tmp_path, Import("", [table(-1, 1)]))
    assert (progress.readings.added, progress.readings.unchanged, count(tmp_path)) == (1, 1, 12_001)
    assert not list((tmp_path / spool.FOLDER).iterdir())


def test_an_error_late_in_the_files_changes_nothing(tmp_path):
    import_history(tmp_path, Import("", [table(0, 1)]))
    with pytest.raises(InputError, match="has not ended"):
        import_history(tmp_path, Import("late.csv", [table(1, 9), table(10**6, 10**6 + 1)]))
    assert count(tmp_path) == 1 and not list((tmp_path / spool.FOLDER).iterdir())


def test_an_import_does_not_load_pandas(tmp_path):
    (tmp_path / "a.csv").write_text(f"time,station,pm25\n{stamp(HOUR)},a,5\nMean,,5\n")
    command = ["-X", "importtime", "-m", "aircast", "import", "--observations", "a.csv", "--state-dir", "state"]
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert count(tmp_path / "state") == 1 and "numpy" in done.stderr and " pandas" not in done.stderr


def test_runs_that_ended_before_an_hour_can_be_left_unread(tmp_path):
    runs = [Run("a", start * 3600, start, {"pm25": np.ones(24)}) for start in (HOUR, HOUR + 1)]
    import_history(tmp_path, Import("", runs=[runs]))
    with opened(tmp_path) as store:
        assert [run.start for run in store.runs.all(reaching=HOUR + 24)] == [HOUR + 1]


def test_an_export_has_the_same_empty_flag_in_every_block(tmp_path, monkeypatch):
    readings = table(0, 60)
    readings.values[:, 0], readings.values[0, 1] = 20 + np.arange(60) % 7, 30
    readings.flags[0, 0] = 1
    readings.flag_names.append("bad")
    import_history(tmp_path / "state", Import("", [readings]))
    monkeypatch.setattr(exports, "BLOCK_ROWS", 24)
    frame = exported(tmp_path / "state", "observations")
    assert frame.pm25_flag.tolist() == ["bad"] + [""] * 59 and frame[VARIABLES[1]].count() == 1


def test_blanks_of_ratified_files_are_reported_and_withdrawn_only_where_a_file_covers_them(tmp_path):
    def load(*options, **files):
        for name, lines in files.items():
            (tmp_path / f"{name}.csv").write_text("\n".join(lines) + "\n")
        paths = [tmp_path / f"{name}.csv" for name in files]
        return aircast("import", "--state-dir", tmp_path / "state", *options, "--observations", *paths).stdout

    def withdrawn():
        frame = exported(tmp_path / "state", "observations").reindex(
            columns=["time", "station", "pm25_flag", "o3_flag"]
        )
        flags = frame.set_index(["station", "time"]).stack()
        return {
            (name, int(time.timestamp()) // 3600 - HOUR, flag) for name, time, flag in flags[flags == "withdrawn"].index
        }

    load(
        raw=[
            "time,station,pm25,o3",
            *(f"{stamp(HOUR + at)},{name},{20 + at},{50 + at}" for at in range(8) for name in "abc"),
        ]
    )
    ratified = {
        "pm": ["time,station,pm25", f"{stamp(HOUR + 1)},a,11", f"{stamp(HOUR + 3)},a,13", f"{stamp(HOUR + 4)},a,"],
        "ozone": ["time,station,o3", f"{stamp(HOUR + 5)},b,", f"{stamp(HOUR + 6)},b,56"],
    }
    printed = load("--replace", **ratified)
    assert "3 stored values" in printed and "--withdraw-blanks" in printed and not withdrawn()
    load("--replace", "--withdraw-blanks", **ratified)
    assert withdrawn() == {("a", 2, "pm25_flag"), ("a", 4, "pm25_flag"), ("b", 5, "o3_flag")}
    assert exported(tmp_path / "state", "superseded").pm25.dropna().tolist() == [21, 23, 22, 24]


def test_a_feeds_correction_of_an_old_hour_is_counted_and_the_old_value_kept(tmp_path):
    import_history(tmp_path, Import("", [table(0, 1, 187), table(8760, 8761, 10)]))
    tally = Tally()
    with opened(tmp_path, write=True) as store:
        store.db.remember("origin", HOUR + 8760)
        for readings in (table(8760, 8761, 11), table(0, 1, 12), table(0, 1, 12)):
            store.observations.deliver(readings, np.zeros(1, int), tally)
    assert (tally.old_corrections, tally.first_old_correction) == (1, f"pm25 at 'a', {stamp(HOUR)}")
    assert exported(tmp_path, "superseded").pm25.tolist() == [10, 187]
