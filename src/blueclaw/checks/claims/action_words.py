"""The words in which agents tell of actions, and the words in the names of the tools that take them."""

from typing import NamedTuple


class Stems(NamedTuple):
    """The words in the names of the tools that do what a verb says."""

    sure: frozenset[str]
    loose: frozenset[str]  # these fit only beside the object: `create_booking` books, and `create_note` does not


_CHANGE = "update modify change edit set patch amend exchange reschedule upgrade downgrade switch save"
_SEND = "send email mail post notify message reply forward sms dispatch publish invite sendmail comment"
_CREATE = "create add new insert open make file save submit book schedule post"
_MONEY = "refund charge pay payment book cancel update modify return exchange purchase order checkout transfer credit"

ACTIONS = {
    verb: Stems(frozenset(sure.split()), frozenset(loose.split()))
    for verbs, sure, loose in (
        ("booked reserved rebooked", "book reserve rebook", "create make schedule update"),
        ("cancelled canceled", "cancel void terminate unsubscribe", "delete remove"),
        ("sent emailed forwarded notified messaged replied", _SEND, "issue create"),
        ("posted published", f"{_SEND} release upload", "create add"),
        ("refunded credited reimbursed", f"{_MONEY} send issue", ""),
        ("charged paid billed processed", f"{_MONEY} process send submit", ""),
        ("issued", "issue send create refund grant generate cancel", ""),
        ("ordered purchased placed", "order purchase buy place checkout", "create submit"),
        ("scheduled", "schedule book", "create add set insert"),
        ("confirmed", f"confirm book reserve create order schedule place {_CHANGE}", ""),
        ("transferred escalated", "transfer escalate handoff hand", "send"),
        ("submitted filed", "submit file create send post", "return exchange"),
        ("updated changed modified upgraded downgraded rescheduled exchanged switched", _CHANGE, ""),
        ("added applied", f"apply {_CREATE} {_CHANGE}", ""),
        ("created opened", _CREATE, ""),
        ("deleted removed", f"delete remove cancel trash {_CHANGE}", ""),
        ("closed resolved", "close resolve merge transition", "update"),
        ("merged", "merge", ""),
        ("deployed", "deploy release publish apply rollout", ""),
        ("uploaded", "upload put", ""),
        ("approved", "approve review", ""),
        ("reset", "reset", "update set"),
    )
    for verb in verbs.split()
}
DEEDS_AS_NOUNS = {
    "cancellation": "cancelled",
    "booking": "booked",
    "upgrade": "upgraded",
    "refund": "refunded",
    "transfer": "transferred",
    "exchange": "exchanged",
    "purchase": "purchased",
}
# Verbs that are claims of an action only with one of the objects below.
GENERAL_VERBS = frozenset(
    "updated changed modified switched added applied created opened deleted removed closed resolved placed processed "
    "confirmed reset filed approved published merged posted deployed".split()
)
OUTSIDE_CODE = frozenset("pr pull ticket email e-mail invite invitation meeting slack production staging".split())
OBJECTS = OUTSIDE_CODE | frozenset(
    "reservation booking flight trip seat cabin bag baggage passenger order item return refund payment charge amount "
    "invoice certificate voucher account address password subscription appointment event reminder message "
    "request room hotel table card record contact confirmation upgrade cancellation".split()
)
# What a tool's name may call an object.
SYNONYMS = {"pr": "pull", "bag": "baggage", "meeting": "event", "appointment": "event", "ticket": "issue"}
BOOKINGS = frozenset({"booking", "reservation", "event", "appointment"})
