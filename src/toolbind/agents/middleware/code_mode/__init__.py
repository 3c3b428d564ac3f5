"""Code mode: the model writes a script that calls the tools.

middleware.py   puts `run_code` in the place of the tools
functions.py    which tools a script has, under which names, and what they return to it
stubs.py        a tool as the Python signature that the model reads
script.py       runs a script, and its calls on the one path
sandbox.py      drives pydantic-monty, after what prelude.py defines for it
report.py       words what the model is told
replay.py       makes a script that starts again take the same way as before
"""
