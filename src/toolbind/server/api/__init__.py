"""The `/api` routes: toolbind's own API, which the page uses."""
