"""A page read for a task's own command, in a tab that the model never sees.

`private_page` loads it, with the model's `session_storage`, and follows its `page_requests`.
`page_text` turns it into lines, and `page_signs` knows a sign-in form or a placeholder.
`sign_in_signs` says from those where any page stands in a sign-in.
"""
