"""Run a job between files, or durably behind a service."""
