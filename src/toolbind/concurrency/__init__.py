"""How to wait and how to run things side by side, in sync and async programs alike."""
