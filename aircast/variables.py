"""What a station measures, and in which unit."""

# The order is that of every array's variable axis, on disk too: add only at the end.
UNITS = {
    "pm25": "ug/m3",
    "pm10": "ug/m3",
    "o3": "ug/m3",
    "no2": "ug/m3",
    "so2": "ug/m3",
    "co": "ug/m3",
    "temperature": "degC",
    "dew_point": "degC",
    "relative_humidity": "%",
    "cloud_cover": "%",
    "pressure": "hPa",
    "wind_speed": "m/s",
    "wind_direction": "degrees",  # from which it blows
    "precipitation": "mm",
    "boundary_layer_height": "m",
}
VARIABLES = tuple(UNITS)
COLUMN = {name: column for column, name in enumerate(VARIABLES)}
POLLUTANTS, WEATHER = VARIABLES[:6], VARIABLES[6:]
TARGETS = ("pm25", "o3")
