"""Panes, the late-label join, alerts, sources and the exporter."""
