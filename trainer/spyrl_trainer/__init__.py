"""The trainer: it takes finished games from the server, and gives back better weights."""

import os

# Between two operations, OpenMP's threads would spin. Beside another busy process, they spin
# through the very time that their partner needs. OpenMP reads this once, when torch is imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
