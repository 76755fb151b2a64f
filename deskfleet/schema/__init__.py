"""The types that the client, the controller and the pod share, with their validation.

- `task`, `result` and `record`: what a user asks for, how it ended, and what each attempt did.
- `job`: what stays the same between the rows of a sheet.
- `lesson` and `routine`: what a verified row teaches, and the steps that are learned from it.
- `session`: a browser's cookies and site storage, as an account keeps them.
- `api`, and each module whose name ends in `_api`: the public routes' bodies.
- `pod_protocol`: those of the pods' routes.
- `actions`: mouse and keyboard input. `pools`: the pods that share an image and a queue.
- `models` and `providers`: the table of models and their prices, and who serves them.
- `command_variables`, `hosts`, `hours`, `locales`, `output_schema`, `owner_scripts`, `remote` and
  `secret_names`: rules for single fields of a task or a job.
- `validation_messages` and `json_values`: support for validation.

Field names and values here are public or stored, so they do not change. Input types derive from
`task.Strict`, which refuses unknown fields. Only `models` reads a file.
"""
