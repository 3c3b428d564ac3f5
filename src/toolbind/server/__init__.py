"""Graphs over HTTP: two APIs and a page, on one run service.

app, access, auth, endpoints    what every request passes
api/                            the `/api` routes, which the page uses
protocol/                       the run protocol of LangGraph's clients
service/                        queues, runs, follows and cancels runs, for both
storage/                        its tables, beside the journal's
"""
