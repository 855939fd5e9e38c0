"""The words in which agents tell of actions, and the words in the names of the tools that take them."""

_CHANGE = "update modify change edit set patch amend exchange reschedule upgrade downgrade switch save"
_SEND = "send email mail post notify message reply forward sms dispatch publish invite sendmail comment"
_CREATE = "create add new insert open make file save submit book schedule post"
_MONEY = "refund charge pay payment book cancel update modify return exchange purchase order checkout transfer credit"

# A past participle, and what the name of a tool that does it may hold.
ACTIONS = {
    verb: frozenset(stems.split())
    for verbs, stems in {
        "booked reserved rebooked": "book reserve rebook create make schedule update",
        "cancelled canceled": "cancel delete void terminate unsubscribe",
        "sent emailed forwarded notified messaged replied": _SEND,
        "posted published": f"{_SEND} create release upload",
        "refunded credited reimbursed": f"{_MONEY} send issue",
        "charged paid billed processed": f"{_MONEY} process send submit",
        "issued": "issue send create refund grant generate cancel",
        "ordered purchased placed": "order purchase buy place checkout create",
        "scheduled": "schedule book create add set",
        "confirmed": f"confirm book reserve create order schedule place {_CHANGE}",
        "transferred escalated": "transfer escalate handoff hand",
        "submitted filed": "submit file create send post",
        "updated changed modified upgraded downgraded rescheduled exchanged switched": _CHANGE,
        "added applied": f"add apply {_CREATE} {_CHANGE}",
        "created opened": _CREATE,
        "deleted removed": f"delete remove cancel trash {_CHANGE}",
        "closed resolved": "close resolve update merge transition",
        "merged": "merge",
        "deployed": "deploy release publish apply rollout",
        "uploaded": "upload put",
        "approved": "approve review",
        "reset": "reset",
    }.items()
    for verb in verbs.split()
}
# These words fit a verb only in a tool that also names its object: `create_booking` books, `create_note` does not.
LOOSE_STEMS = {
    "booked": "create make update",
    "cancelled": "delete",
    "canceled": "delete",
    "scheduled": "create add set",
}
# Verbs that are claims of an action only with one of the objects below.
GENERAL_VERBS = frozenset(
    "updated changed modified switched added applied created opened deleted removed closed resolved placed processed "
    "confirmed reset filed approved".split()
)
OUTSIDE_CODE = frozenset("pr pull ticket email e-mail invite invitation meeting slack production staging".split())
OBJECTS = OUTSIDE_CODE | frozenset(
    "reservation booking flight trip seat cabin bag baggage passenger order item return refund payment charge amount "
    "invoice certificate voucher account addres password subscription plan appointment event reminder message issue "
    "request room hotel table card record contact confirmation upgrade cancellation".split()
)
SYNONYMS = {"pr": "pull", "bag": "baggages", "flight": "reservation", "meeting": "event", "booking": "reservation"}
