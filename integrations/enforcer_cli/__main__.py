import sys

from enforcer_cli import main

sys.exit(main())
