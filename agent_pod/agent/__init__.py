"""The trusted half of a pod. It has the keys, and treats the desktop as hostile.

From the top down:

    main, lifecycle   the process, and its life from start to exit
    warmup, intake    what is started before there is a task, and how one is claimed
    attempt           one task under a lease: set up, drive, check, collect, report
    loop, model       the driver that asks Claude, and the Messages API beneath it
    replay            the driver that follows a routine, and what records a lesson for one
    pipeline, tools   the guards that every action passes, and the actions
    proxy             the desktop's only way to the network
    remote            the screen of an RDP or VNC machine, in place of the desktop's own
    desktop_client    starts the desktop, or connects to its container

`interfaces` is what an attempt and its drivers know of each other. Three modules are programs of
their own: `desktop_check` for `helm test`, `provider_check` and `doctor_live` for `doctor`.
"""
