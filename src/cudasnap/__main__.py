import sys

from cudasnap._cli.main import main

sys.exit(main())
