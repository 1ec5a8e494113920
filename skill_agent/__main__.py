import sys

from skill_agent.cli.main import main

sys.exit(main())
