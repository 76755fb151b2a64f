import sys

from agent_pod.process import main

sys.exit(main())
