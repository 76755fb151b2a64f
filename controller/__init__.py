"""The controller: keeps the record, hands out work, and holds the fleet to its limits."""
