import sys

from deskfleet.startup import lasting_imports

with lasting_imports():
    from agent_pod.agent.main import main

sys.exit(main())
