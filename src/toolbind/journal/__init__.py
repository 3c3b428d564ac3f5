"""A thread as append-only records, and the places that keep them.

A saver is a `Backend`, which stores rows, under a `Journal`, which loads a `Thread`, takes its `Lease` and gives a
`Writer`. Everything above this package reads and writes threads through `saver.journal`.
"""
