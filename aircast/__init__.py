"""PM2.5 and ozone forecasts for air-quality monitoring networks."""
