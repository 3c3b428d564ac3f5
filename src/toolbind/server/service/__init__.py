"""Runs belong to the service: a connection only follows one, and may leave and come back to any process."""
