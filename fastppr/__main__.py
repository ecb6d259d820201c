import sys

from fastppr.cli import main

sys.exit(main())
