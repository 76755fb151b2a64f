"""Routines, as pure functions: learning one from lessons, and judging a row or a page by it.

    briefing    what of a job a routine depends on
    learner     lessons -> routine, by way of `presses`, `alignment`, `agreement`, `steps`,
                `locators`, `field_rules`, `readings`, `outputs` and `limits`
    versions    the routine in use, and a new one -> the next version, if any
    fitting     routine and row -> a branch, or why the model gets the row
    matching    step and page -> the control, or the mismatch
    describing  routine -> sentences

`formats`, `templates` and `explaining` say how a text comes from a row.
"""
