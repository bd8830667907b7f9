"""The station's HTTP server, API and pages."""
