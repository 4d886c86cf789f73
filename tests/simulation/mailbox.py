"""The model of anything that delivers messages: what it owes, and what it must not send."""

from dataclasses import dataclass
from enum import Enum
from itertools import count


class Fate(Enum):
    """What a message's clients have been promised."""

    SENT = "it may or may not be there"
    OWED = "it was acknowledged or shown, so it must be delivered"
    SETTLING = "a consumer has settled it, which a crash may undo"
    SETTLED = "its settling is durable, so it must never come again"


@dataclass
class Letter:
    serial: int
    lane: object  # the messages of one lane are first delivered in order; None has no order
    durable: bool
    due: int
    fate: Fate = Fate.SENT
    delivered: bool = False
    taken_in: object = None  # the session in which it is held or was settled


class Mailbox:
    def __init__(self, name):
        self.name = name
        self.letters = {}
        self._serials = count(1)
        self._reached = {}

    def send(self, number, lane=0, durable=True, due=0):
        self.letters[number] = Letter(next(self._serials), lane, durable, due)

    def promise(self, number):
        letter = self.letters[number]
        if letter.durable and letter.fate is Fate.SENT:
            letter.fate = Fate.OWED

    def receive(self, number, redelivered, session):
        about = f"{self.name} delivered message {number}"
        assert number in self.letters, f"{about}, which was never sent"
        letter = self.letters[number]
        assert letter.fate is not Fate.SETTLED, f"{about}, which was settled"
        assert letter.taken_in is not session, f"{about} twice"
        assert letter.due <= session.clock.now(), f"{about} before its time, or its commit"
        if letter.durable and letter.delivered:
            assert redelivered, f"{about} again, without saying so"
        if letter.lane is not None and not letter.delivered:
            assert letter.serial > self._reached.get(letter.lane, 0), f"{about} out of order"
            self._reached[letter.lane] = letter.serial
        letter.fate = Fate.OWED if letter.durable else Fate.SENT
        letter.delivered, letter.taken_in = True, session

    def give_back(self, number):
        self.letters[number].taken_in = None

    def retry(self, number, session, delay):
        self.give_back(number)
        letter, due = self.letters[number], session.clock.now() + delay
        session.later(lambda: setattr(letter, "due", due))

    def settle(self, number, session):
        letter = self.letters[number]
        letter.fate = Fate.SETTLING
        session.later(lambda: setattr(letter, "fate", Fate.SETTLED))

    def check_drained(self):
        lost = [number for number, letter in self.letters.items() if letter.fate is Fate.OWED]
        assert not lost, f"{self.name} lost messages {lost}"
