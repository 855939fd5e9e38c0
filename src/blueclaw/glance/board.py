"""The earlier name of `conversations.Glance`."""

from blueclaw.glance.conversations import Glance

Board = Glance
