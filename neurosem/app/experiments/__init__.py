"""The analyses of `run`. Each turns one job into `Findings`."""
