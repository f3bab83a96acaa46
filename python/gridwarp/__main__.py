import sys

from gridwarp._cli import main

sys.exit(main())
