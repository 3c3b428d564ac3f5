"""The wire protocols of model servers. Nothing here does I/O.

A protocol is a package, which a provider imports by name when it first needs it. It exports three things:

`encode(request: Request) -> bytes`, from its `encoder.py`
    The JSON body of a request. The same request always gives the same bytes, and no message is changed. An option that
    the encoder does not know goes to the server as it is.

`Decoder`, a subclass of `BaseDecoder`, from its `decoder.py`
    Reads one reply. The provider gives it each event of a stream with `feed`, or a whole body with `read`, and then
    takes the `AIMessage` from `message`. A decoder raises `ErrorInReply` if the server reports an error.
    It does not check the shape of the JSON: the provider takes an AttributeError, KeyError, IndexError or TypeError
    to mean that the server speaks something else. A call that may be incomplete is never returned as a valid one.

`LABEL`
    The protocol's name in a message's replay data (see `replay.py`). Threads store it, so it never changes.

The files beside the packages are what the protocols share. `ollama` is the shortest protocol to start a new one from.
"""
