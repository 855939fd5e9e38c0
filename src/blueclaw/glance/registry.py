"""The earlier home of `presence.Presence`."""

from blueclaw.glance.presence import Presence as Presence
