"""Tool calling for models and servers that have none: the tools go in the prompt, and the calls come back as text.

mode           the dialogue
own_template   the dialogue where the chat template describes the tools, but cannot show a call
calls          asks for calls, and reads them
constraints    the grammar or the schema that holds a reply to the format
family         what a family of models declares
families/      each family's declaration and special rules; no other module here names a model
"""
