"""The tables of the server. Every method here blocks on the database."""
