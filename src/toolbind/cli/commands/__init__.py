"""One module for each command.

`configure(parser)` adds its options, and `main(args)` returns its exit status. Its docstring is its text in `--help`.
"""
