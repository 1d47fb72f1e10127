from tests.harness import aircast


def test_the_demo_shows_forecasts_beside_what_happened():
    shown = aircast("demo", "--hours", 3, "--pause", 0).stdout
    assert "UCI Machine Learning Repository" in shown
    assert [line[:16] for line in shown.splitlines() if line.startswith("2016")] == [
        f"2016-04-15 0{hour}:00" for hour in range(3)
    ]
    assert shown.count("RMSE") == 2
