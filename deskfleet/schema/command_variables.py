"""The variables that deskfleet gives a task's commands. A task cannot set the first two."""

COOKIES = "DESKFLEET_COOKIES"
OUTPUT_FILE = "DESKFLEET_OUTPUT_FILE"
LOGIN = "DESKFLEET_LOGIN"
MACHINE = "DESKFLEET_MACHINE"
