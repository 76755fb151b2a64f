"""What `deskfleet demo` runs: an invoice application, a job for it, and a policy that does it.

- `invoices`: the sheet and its job, and the audit of what was stored.
- `costs`: what a row cost by the model, and replayed.
- `application`: the web application.
- `policy` and `screenshot_reader`: the stand-in's side.
- `markers`: the colours and digits that the pages draw and the reader recognises.

The policy never talks to the application. It sees only screenshots, and the form's fields are
shuffled on each visit, so the demo passes only if real screenshots and clicks work.
"""
