"""The tools of the jobs in tuning.yaml and report.yaml. `toolbind eval` runs none, so they have no bodies."""

from typing import Literal

from toolbind import tool

# Tuning: a shop's support desk


@tool
def find_customer(name: str):
    """Find a customer's account by their name."""


@tool
def list_orders(customer_id: str):
    """List the orders of a customer."""


@tool
def track_order(order_id: str):
    """Get the delivery status of an order."""


@tool
def cancel_order(order_id: str):
    """Cancel an order that has not been shipped."""


# Tuning: a warehouse


@tool
def count_stock(item: str):
    """Count the units of an item that are in stock."""


@tool
def find_supplier(item: str):
    """Find the supplier who sells an item."""


@tool
def place_order(supplier_id: str, item: str, quantity: int):
    """Order units of an item from a supplier."""


@tool
def get_supplier(supplier_id: str):
    """Get a supplier's phone number and delivery time."""


# Tuning: travel


@tool
def get_weather(city: str):
    """Get the current weather in a city."""


@tool
def search_trains(origin: str, destination: str):
    """List today's trains between two cities."""


@tool
def book_train(train_number: str):
    """Book a seat on a train."""


@tool
def get_profile():
    """Get the user's name and home city."""


# Tuning: an office


@tool
def lookup_employee(name: str):
    """Get an employee's email address, team and manager."""


@tool
def send_email(to: str, body: str):
    """Send an email.

    Args:
        to: The recipient's email address.
        body: The text of the email.
    """


@tool
def list_meetings(day: str):
    """List the user's meetings on a day of the week."""


@tool
def cancel_meeting(meeting_id: int):
    """Cancel a meeting."""


# Tuning: money


@tool
def get_balance(account: Literal["checking", "savings"]):
    """Get the balance of one of the user's accounts, in euros."""


@tool
def convert_currency(amount: float, source: str, target: str):
    """Convert an amount between two currencies, given as codes such as GBP."""


@tool
def list_bills():
    """List the user's unpaid bills."""


@tool
def pay_bill(bill_id: str):
    """Pay a bill from the checking account."""


# Report: a library


@tool
def search_books(title: str):
    """Search the catalogue for a book by its title."""


@tool
def list_copies(book_id: str):
    """List the copies of a book, with the branch that holds each."""


@tool
def reserve_copy(copy_id: str):
    """Reserve a copy of a book for the user."""


@tool
def opening_hours(branch: str):
    """Get the opening hours of a branch of the library."""


# Report: a home


@tool
def read_temperature(room: str):
    """Read the temperature in a room, in degrees Celsius."""


@tool
def list_devices(room: str):
    """List the devices in a room."""


@tool
def switch_device(device_id: str, state: Literal["on", "off"]):
    """Turn a device on or off."""


@tool
def locate_person(name: str):
    """Find out which room a member of the household is in."""


# Report: operations


@tool
def service_status(service: str):
    """Get the health of a service, the host that it runs on and the team that owns it."""


@tool
def reboot_host(hostname: str):
    """Reboot a machine."""


@tool
def who_is_on_call(team: str):
    """Find the engineer who is on call for a team."""


@tool
def page_engineer(user_id: int, message: str):
    """Send an urgent message to an engineer's pager."""


# Report: a vet's practice


@tool
def find_pet(name: str):
    """Find a pet's record by the pet's name."""


@tool
def get_vaccinations(pet_id: str):
    """List the vaccinations that a pet has had."""


@tool
def free_slots(day: str):
    """List the free appointments on a day of the week."""


@tool
def book_appointment(pet_id: str, slot_id: str):
    """Book a free appointment for a pet."""


# Report: music


@tool
def now_playing():
    """Get the song that is playing now."""


@tool
def search_songs(query: str):
    """Search for songs by title."""


@tool
def get_artist(name: str):
    """Get an artist's country and best-known song."""


@tool
def add_to_playlist(track_id: str, playlist: str):
    """Add a track to one of the user's playlists, given by its name."""
