"""The tools that a driver can call: a module or package for each, built on `base.Tool`.

A tool gives its definition, and plans a call as operations. Each says whether it changes things,
which texts an approval should search, and how it is run. A tool calls no guard: the pipeline does.

To add one, write `NAME.py` here with a `TOOL`, and add the name to `BUILT_IN_TOOLS` in
`deskfleet.schema.task`. A task then asks for it in `tools`.
"""
