"""Three small programs that route support tickets. No language model is involved."""

import math
import re
from collections import Counter
from typing import Literal

from pydantic import BaseModel, Field

Queue = Literal["billing", "shipping", "technical", "account"]


class Triage(BaseModel):
    """What to do with a ticket."""

    queue: Queue
    escalate: bool = Field(description="Whether someone must be paged now.")
    reply: str = Field(description="A short first reply to the customer.")


KEYWORDS: dict[Queue, str] = {
    "billing": "invoice charge refund price payment card fee billed factura rechnung",
    "shipping": "parcel package deliver tracking courier order shipping paquete paket",
    "technical": "crash error bug slow load outage api sync fehler",
    "account": "password login account locked profile admin username cuenta konto",
}
EMERGENCIES = "outage hacked fraud gehackt ausfall smoking"
WORRIES = "urgent asap immediately now down broken never still nobody nothing all someone today tonight"

EXAMPLES: list[tuple[Queue, bool, str]] = [
    ("billing", False, "You charged my card twice, please refund the money to my bank."),
    ("billing", False, "The price of my monthly plan is wrong on the invoice and the receipt."),
    ("billing", False, "How do I pay? My payment was declined, and the discount and fee look odd."),
    ("billing", True, "Fraud: someone has taken money with my card and I never bought anything."),
    ("billing", False, "Me han cobrado de más en la factura; quiero otro precio y pagar con otra tarjeta."),
    (
        "billing",
        False,
        "Die Rechnung ist falsch, der Betrag wurde abgebucht. Ich will mein Geld, nicht zahlen.",
    ),
    ("shipping", False, "Where is my parcel? Tracking says delivered, but the courier left nothing."),
    ("shipping", False, "The package arrived with the box damaged and the items I ordered missing."),
    ("shipping", False, "Can you change the delivery address of my order, or send a return label?"),
    (
        "shipping",
        False,
        "Mi pedido no llegó: ¿dónde está el paquete? Necesito el seguimiento del envío y la entrega.",
    ),
    (
        "shipping",
        False,
        "Mein Paket fehlt. Wann kommt die Lieferung meiner Bestellung, wurde die Sendung verschickt?",
    ),
    ("technical", False, "The app crashes with an error since the update, and notifications stopped."),
    ("technical", False, "The page takes forever to load, and search and uploading show a blank screen."),
    ("technical", False, "Exports, reports and the menu show the wrong text and date."),
    ("technical", True, "Outage: the API is down and none of our requests or files get through."),
    ("technical", False, "La aplicación da un error al abrir y la web no carga desde la actualización."),
    ("technical", False, "Die App zeigt seit dem Update einen Fehler, und der Server lädt die Seite nicht."),
    ("account", False, "I forgot my password, I am locked out, and the verification email has expired."),
    ("account", False, "Please delete my account, my profile and my personal data."),
    ("account", False, "How do I change my username or email, or make a colleague the owner or an admin?"),
    ("account", True, "I was hacked: someone changed my login and has access right now."),
    ("account", False, "No puedo entrar en mi cuenta; olvidé la contraseña y el correo de la sesión."),
    ("account", False, "Ich komme nicht in mein Konto. Bitte Passwort, Zugang und E-Mail ändern."),
]

NEXT_STEPS: dict[Queue, str] = {
    "billing": "Our billing team will check the charges on your account",
    "shipping": "Our delivery team will trace your order",
    "technical": "Our engineers will look into the fault",
    "account": "Our account team will confirm who you are and then help",
}


def _decided(queue: Queue, escalate: bool) -> Triage:
    when = "within the hour" if escalate else "within two working days"
    return Triage(queue=queue, escalate=escalate, reply=f"Thank you for writing. {NEXT_STEPS[queue]} {when}.")


def _hits(ticket: str, words: str) -> int:
    return sum(word in ticket.lower() for word in words.split())


def keywords(ticket: str) -> Triage:
    """The queue with the most keywords in the ticket."""
    queue = max(KEYWORDS, key=lambda queue: _hits(ticket, KEYWORDS[queue]))
    return _decided(queue, _hits(ticket, EMERGENCIES) > 0)


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{3,}", text.lower())}


def nearest(ticket: str) -> Triage:
    """Whatever was decided for the example that shares the most rare words with the ticket."""
    examples, stems = [_stems(text) for _, _, text in EXAMPLES], _stems(ticket)
    seen = Counter(stem for example in examples for stem in example)
    overlaps = [math.fsum(1 / seen[stem] for stem in stems & example) for example in examples]
    queue, escalate, _ = EXAMPLES[overlaps.index(max(overlaps))]
    return _decided(queue, escalate)


def eager(ticket: str) -> Triage:
    """`nearest`, but it escalates at any sign of worry."""
    usual = nearest(ticket)
    worried = not set(WORRIES.split()).isdisjoint(re.findall(r"\w+", ticket.lower()))
    return _decided(usual.queue, usual.escalate or worried or _hits(ticket, EMERGENCIES) > 0)
