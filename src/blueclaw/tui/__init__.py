"""The interactive terminal programs: chat, watch and the tray."""
