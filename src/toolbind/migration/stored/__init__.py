"""Brings the threads and the store that LangGraph wrote into toolbind's. It is `toolbind threads import`.

    source.py, sqlite.py, postgres.py    read LangGraph's database, and never write to it
    objects.py                           stored objects, as toolbind's or the program's own
    steps.py                             a checkpoint's channels, as a state and its tasks
    graphs.py                            what the program's graph adds to that, if it is given
    history.py, records.py               a thread's steps, as journal records
    waiting.py, calls.py, reviews.py     the step that a thread stopped in, made safe to go on with
    threads.py, items.py                 write to the target, once

LangGraph is imported only when a source is opened.
"""
