"""Tool calling for small models, which know a job's next step but seldom take it when they may write freely.

A grammar holds each reply to one sentence of thought, and then to calls or an answer. The reply is checked before the
program gets it. If it will not do, the model is asked again, and the grammar starts its thought with the objection.

    mode          the dialogue
    prompt        the instructions with their examples, and the history in the same form
    signatures    a tool in one line
    syntax        the grammar of a reply, its reader, and the gate that streams its answer
    checks        whether a reply will do, and how the next one begins if not
      origins     notices a value that came from nowhere
      repeats     notices a call that is made again for nothing
      claims      notices an answer that claims an action which no call made
      actions     what a tool does, by the verb in its name
    models        the models that `tool_mode="auto"` gives this mode

benchmarks/accuracy/jobs measures any change to the words or the rules.
"""
