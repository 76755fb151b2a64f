"""The demo: an invoice application, tasks for it, and a stand-in policy that does them."""
