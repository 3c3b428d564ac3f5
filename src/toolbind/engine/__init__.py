"""Runs a graph step by step.

`Run` is the interface: a compiled graph and `RunOptions` go in, events and an output come out. Inside, `placement`
finds the node that the run is called from, `start` and `resume` bring the input in, and `steps` does the rest.
"""
