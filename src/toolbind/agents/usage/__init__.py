"""Usage and budgets. A `Meter` counts each model request of a run, and an agent asks it before each of its turns."""
