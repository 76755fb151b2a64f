"""A job's routine in the store. What a routine is, and how one is learned, is `deskfleet.routines`.

    policy     the caps, the trial's width and what a row saves. No I/O
    loading    a job's behaviour and a version's steps, each parsed once
    standing   a job's routine as it is now, or why it has none
    states     a version becomes active, or is replaced, withdrawn or retired
    lanes      which queued rows are expected to replay, for the scheduler
    terms      whether a claimed row replays or teaches
    tally      what a replay's hand-over and ending mean for its version
    teaching   a lesson is kept, and may give a new version

Everything is per job and behaviour. A task of a job with no `check` costs no statement here.
"""
