"""The `{column}` placeholders of a task template.

`parse` finds them and `fill` replaces them. A cell is always data: it is escaped in a URL or a
regular expression, and reaches a shell command only through an environment variable.
`embedded_scripts` refuses a value that another interpreter would run.
"""
