"""The networks, their inputs, calibration, bundles and runtimes."""
