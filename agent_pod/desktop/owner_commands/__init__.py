"""What the task owner's commands get beside a shell: `deskfleet-page`, cookies and the output.

`command_folder` holds all three for as long as one command runs. `page_command` is what
`deskfleet-page` does, `page_verdict` decides whether a page may pass for an answer, and
`page_client` is the little program that the command starts.
"""
