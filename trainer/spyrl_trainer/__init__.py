"""The trainer: it takes finished games from the server, and gives back better weights."""

import os

# Between two operations, OpenMP's threads spin 300,000 times before they sleep. Beside another busy
# process, they spin through the very time that their partner needs. OpenMP reads this only once,
# when torch is imported.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
