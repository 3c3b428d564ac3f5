"""Connections to SQLite and PostgreSQL, shared by the journal and the store."""
