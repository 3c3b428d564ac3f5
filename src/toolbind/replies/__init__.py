"""Reads the tool calls in a model's reply. Nothing here does I/O.

One rule holds throughout: a call with exactly one reading is repaired, and a call that is cut off or ambiguous becomes
an invalid call, which never runs. Start at `reading`.

    reading            a raw reply in, the program's reply out
      checking         one call's name and arguments, repaired or refused
        tool_names     which offered tool a name means
        arguments      takes arguments out of fences and wrappers
        leaks          notices a closing tag that has ended up in a value
        repair         reads sloppy JSON and Python literals
      text_calls       the calls that are written in the reply's text
        scanner        where in the text a call may begin; `unmarked` tells that for a call with no marker
        markup         what stands at such a place, read by one of the `formats`
        intent         whether the words around it make it a call or an example
        quotes         whether it only repeats markup from the model's `inputs`
    stream_filter      keeps call markup out of streamed text, with the same scanner
    reasoning          finds the reasoning that a server left in the text
    vocabulary         the tags and JSON keys that several of these must know

Most replies are plain text or well-formed calls, so `arguments`, `repair`, `leaks` and `text_calls` load on first use.
"""
