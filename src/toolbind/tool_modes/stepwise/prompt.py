"""The instructions, and the history in the form of their examples."""

from __future__ import annotations

from toolbind.messages.convert import role_of
from toolbind.messages.tool_results import ResultPart
from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage
from toolbind.tool_modes.history import Entry, Step, alternating, attachments, system_texts, to_entries
from toolbind.tool_modes.stepwise.models import system_flag
from toolbind.tool_modes.stepwise.signatures import write_signature
from toolbind.tool_modes.stepwise.syntax import ANSWER, THOUGHT, write_call
from toolbind.tool_modes.turn import Turn

# This comes before anything of the program's, so that one evaluated prompt serves all programs
_INSTRUCTIONS = """\
You carry out the user's request by calling functions, one step at a time.
Each reply has a short Thought, and then either a Call or the Answer.
You know nothing about the user's people, things and records, so look them up. \
Never make up an id or another value: call the function that finds it, or else ask the user.
Nothing is done until you have called the function that does it. Do no more than was asked. \
Answer in the user's language.

# Examples

Functions:
find_album(title: string): Find a photo album.
newest_album(): Get the user's newest album.
list_photos(album_id: string): List the photos in an album.
photo_details(photo_id: string): Get the place and date of a photo.
delete_photo(photo_id: string): Delete a photo.
save_caption(text: string): Save the caption of a new photo.
save_place(place: string): Save the place of a new photo.

User: When was the lighthouse in my newest album photographed?
Thought: I need the newest album first, from newest_album.
Call: newest_album({})
Result of newest_album: {"album_id": "al-58"}
Thought: I still need the lighthouse's photo_id, from list_photos.
Call: list_photos({"album_id": "al-58"})
Result of list_photos: [{"id": "ph-204", "shows": "beach"}, {"id": "ph-629", "shows": "lighthouse"}]
Thought: I still need the date of ph-629, from photo_details.
Call: photo_details({"photo_id": "ph-629"})
Result of photo_details: {"place": "Cornwall", "date": "May 2019"}
Thought: I have all that was asked, and answer in English.
Answer: In May 2019.

User: Borra los dos gatos del álbum al-13.
Thought: I need the cats' photo_id first, from list_photos.
Call: list_photos({"album_id": "al-13"})
Result of list_photos: [{"id": "ph-31", "shows": "cat"}, {"id": "ph-35", "shows": "dog"}, \
{"id": "ph-90", "shows": "cat"}]
Thought: I still need to delete ph-31 and ph-90, with delete_photo.
Call: delete_photo({"photo_id": "ph-31"})
Call: delete_photo({"photo_id": "ph-90"})
Result of delete_photo: OK
Result of delete_photo: OK
Thought: I have done all that was asked, and answer in Spanish.
Answer: He borrado las dos fotos de gatos.

User: The caption is First snow.
Thought: I need to save the caption that the user gave, with save_caption.
Call: save_caption({"text": "First snow"})
Result of save_caption: Saved. The place is missing.
Thought: I need the place, which the user has not given, so I ask in English.
Answer: I saved the caption. Where was the photo taken?

User: Who painted Guernica?
Thought: I need no function, since that is general knowledge.
Answer: Pablo Picasso.

User: Print the photo ph-77.
Thought: I need to print, and no function does that.
Answer: I cannot print photos.

# Your task

Functions:
"""


def prompt_for_step(turn: Turn) -> list[BaseMessage]:
    functions = "\n".join(map(write_signature, turn.tools.by_name.values()))
    system = "\n\n".join([_INSTRUCTIONS + functions, *system_texts(turn.messages)])
    messages: list[BaseMessage] = []
    for entry in _without_old_failures(to_entries(turn.messages)):
        if entry.steps:
            messages += _calls_and_results(entry)
        elif isinstance(entry.message, AIMessage):
            thought = thought_of(entry.message) or "I can answer."
            messages.append(AIMessage(f"{THOUGHT}{thought}\n{ANSWER}{entry.message.text}"))
        elif isinstance(entry.message.content, str):  # Results come in a user's turn too, so this one gets a label
            messages.append(HumanMessage(f"User: {entry.message.content}"))
        else:
            messages.append(entry.message)
    if not messages or isinstance(messages[-1], AIMessage):  # llama.cpp would continue that reply
        messages.append(HumanMessage("Go on."))
    return alternating(messages, system + system_flag(turn.server.model))


def thought_of(reply: BaseMessage) -> str:
    """A reply from another mode or model has none."""
    return str(reply.response_metadata.get("thought") or "")


def _without_old_failures(entries: list[Entry]) -> list[Entry]:
    """The model would copy a call that failed for an earlier message. One that may have taken effect stays."""
    questions = [index for index, entry in enumerate(entries) if role_of(entry.message) == "user"]
    current = max(questions, default=0)
    earlier = [entry for entry in entries[:current] if not entry.steps or not all(map(_did_nothing, entry.steps))]
    return earlier + entries[current:]


def _did_nothing(step: Step) -> bool:
    return step.failed and step.result.response_metadata.get("outcome") != "unknown"


def _calls_and_results(entry: Entry) -> list[BaseMessage]:
    thought = thought_of(entry.message) or " ".join(entry.message.text.split()) or f"I need {entry.steps[0].name}."
    calls = [write_call(step.name, step.arguments) for step in entry.steps]
    results = [_write_result(step) for step in entry.steps]
    attached = [ResultPart(part) for step in entry.steps for part in attachments(step.result.content)]
    return [AIMessage("\n".join([THOUGHT + thought, *calls])), HumanMessage("\n".join(results)), HumanMessage(attached)]


def _write_result(step: Step) -> str:
    text = step.result.text.replace("\n", "\n ")  # Indented, so that no line of it passes for one of the protocol's
    if step.failed and not text.startswith("Error"):
        text = f"Error: {text}"
    return f"Result of {step.name}: {text}"
