"""A thread's model and tool calls, kept as notes in its own journal, so they are copied and deleted with it.

A call has one note when it starts, and others as it goes on and ends. Together they are one entry.
"""

from toolbind.journal.timeline.observer import Timeline
from toolbind.journal.timeline.reading import read_request, read_timeline, read_turn

__all__ = ["Timeline", "read_request", "read_timeline", "read_turn"]
