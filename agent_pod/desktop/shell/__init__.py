"""The model's lasting shell, and the fresh shells of the task owner's commands.

Every process of a shell stays under its `subreaper`, so `jobs` can end them all and no others.
`owner_isolation` keeps the model from reading or influencing a check.
"""
