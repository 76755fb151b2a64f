import sys

from agent_pod.agent.main import main

sys.exit(main())
