import sys

from cudasnap.cli import main

sys.exit(main())
