"""Drift: one test for a shift in a series, and the incidents made of its alarms."""
